//! Cuts a shell script into its commands.

use std::mem::take;

use super::variables::is_in_name;
use crate::node::shell_syntax::{quote_after, split_bracketed};

/// The longest first.
const OPERATORS: [&str; 17] =
    ["<<<", "&&", "||", "<<", ">>", ">&", "<&", "&>", ">|", "\n", ";", "&", "|", "(", ")", "<", ">"];

/// The words that open and close each kind of block.
const BLOCKS: [(&str, &str); 6] =
    [("if", "fi"), ("case", "esac"), ("for", "done"), ("while", "done"), ("until", "done"), ("{", "}")];

pub struct Command {
    /// As they are written, without redirections.
    pub words: Vec<String>,
    /// It runs once, whatever other commands do, and in the script's own shell.
    pub is_certain: bool,
}

enum Token {
    Word(String),
    Operator(&'static str),
}

pub fn commands(script: &str) -> Vec<Command> {
    let (mut all, mut words, mut closers, mut before) = (Vec::new(), Vec::new(), Vec::new(), ";");
    // The lines of a here-document look like commands.
    let mut may_be_text = false;
    let mut tokens = tokens(script).into_iter().chain([Token::Operator(";")]).peekable();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word) if !words.is_empty() => words.push(word),
            Token::Word(word) => {
                closers.pop_if(|closer| *closer == word);
                closers.extend(BLOCKS.iter().filter(|(opener, _)| *opener == word).map(|(_, closer)| *closer));
                match word.as_str() {
                    "if" | "then" | "elif" | "else" | "while" | "until" | "do" | "{" | "!" => {}
                    "function" => _ = tokens.next(),
                    _ => words.push(word),
                }
            }
            Token::Operator(redirection) if redirection.contains(['<', '>']) => {
                may_be_text |= redirection == "<<";
                tokens.next_if(|target| matches!(target, Token::Word(_)));
            }
            Token::Operator("\n") if words.is_empty() => {}
            Token::Operator(after) => {
                let stands_alone = !matches!(before, "&&" | "||" | "|") && !matches!(after, "|" | "&");
                let is_certain = stands_alone && closers.is_empty() && !may_be_text;
                all.push(Command { words: take(&mut words), is_certain });
                closers.pop_if(|closer| *closer == after);
                closers.extend((after == "(").then_some(")"));
                before = after;
            }
        }
    }
    all
}

/// Drops comments, and joins continued lines.
fn tokens(script: &str) -> Vec<Token> {
    let (mut all, mut word, mut quote, mut rest) = (Vec::new(), String::new(), None, script);
    while let Some(c) = rest.chars().next() {
        let mut tail = &rest[c.len_utf8()..];
        let is_array = c == '(' && quote.is_none() && word.ends_with('=');
        let whole = if is_array { reference('$', rest) } else { reference(c, tail).filter(|_| quote != Some('\'')) };
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        if let Some((_, after)) = whole {
            word += &rest[..rest.len() - after.len()];
            tail = after;
        } else if c == '\\' && quote != Some('\'') {
            let escaped = tail.chars().next();
            word.extend(escaped.filter(|c| *c != '\n').into_iter().flat_map(|c| ['\\', c]));
            tail = &tail[escaped.map_or(0, char::len_utf8)..];
        } else if quote.is_none() && c == '#' && word.is_empty() {
            tail = tail.trim_start_matches(|c| c != '\n');
        } else if quote.is_none() && (operator.is_some() || c.is_ascii_whitespace()) {
            let is_descriptor = matches!(c, '<' | '>') && word.chars().all(|c| c.is_ascii_digit());
            all.extend(Some(take(&mut word)).filter(|word| !word.is_empty() && !is_descriptor).map(Token::Word));
            all.extend(operator.map(Token::Operator));
            tail = operator.map_or(tail, |operator| &rest[operator.len()..]);
        } else {
            quote = quote_after(c, quote);
            word.push(c);
        }
        rest = tail;
    }
    all.extend((!word.is_empty()).then_some(Token::Word(word)));
    all
}

/// What the reference that `c` begins holds, and the text after it.
pub fn reference(c: char, after: &str) -> Option<(&str, &str)> {
    match (c, after.chars().next()?) {
        ('`', _) => after.split_once('`'),
        ('$', '{' | '(') => Some(split_bracketed(after)),
        ('$', first) if is_in_name(first) => {
            Some(after.split_at(after.find(|c| !is_in_name(c)).unwrap_or(after.len())))
        }
        _ => None,
    }
}
