//! A shell script as a list of commands. `shlex` finds the words of one, and knows neither where it ends nor which of
//! them the shell would expand.

use super::flags::COMPUTED;
use crate::node::shell_syntax::split_bracketed;

/// Stands for the path of a here-document that goes through `sed` on its way.
pub const PIPED_TO_SED: &str = "-";

const SHELLS: [&str; 2] = ["bash", "sh"];

/// Words that may come before a command's program.
const LEADING_WORDS: [&str; 14] =
    ["!", "{", "do", "elif", "else", "env", "exec", "if", "nohup", "sudo", "then", "time", "until", "while"];

/// Every other operator is one character.
const LONG_OPERATORS: [&str; 5] = ["<<<", "<<", "&&", "||", "()"];

pub struct Command<'a> {
    /// As it was written.
    pub text: &'a str,
    /// Each expansion is left as [`COMPUTED`]. Empty if a quote is never closed.
    pub words: Vec<String>,
    /// The operator after it, or the `#` of a comment.
    pub end: &'a str,
    pub document: Option<Document>,
}

/// A here-document.
pub struct Document {
    /// The file that its line writes. Empty if there is none.
    pub path: String,
    pub text: String,
}

impl Command<'_> {
    /// The keywords, wrappers and assignments that lead up to its program, and the rest.
    pub fn split_at_program(&self) -> (&[String], &[String]) {
        let is_leading = |word: &&String| {
            let name = word.rsplit('/').next().unwrap_or_default();
            let is_assignment = word.split_once('=').is_some_and(|(name, _)| !name.contains(' '));
            LEADING_WORDS.contains(&name) || SHELLS.contains(&name) || word.starts_with('-') || is_assignment
        };
        self.words.split_at(self.words.iter().take_while(is_leading).count())
    }
}

/// The word that ends a here-document, and whether the text before it is expanded.
struct Delimiter<'a>(&'a str, bool);

/// What follows a redirection counts as a command of its own.
pub fn parse(script: &str) -> Vec<Command<'_>> {
    let (mut commands, mut delimiters, mut rest) = (Vec::new(), Vec::new(), script);
    let mut line_start = 0;
    while !rest.is_empty() {
        let (masked, after) = up_to_operator(rest);
        let text = &rest[..rest.len() - after.len()];
        let mut words = shlex::split(&masked).unwrap_or_default();
        if after.starts_with('>') && (text.ends_with(" 1") || text.ends_with(" 2")) {
            words.pop();
        }
        let long = LONG_OPERATORS.into_iter().find(|operator| after.starts_with(operator));
        let end = long.or(after.get(..1)).unwrap_or_default();
        rest = &after[end.len()..];
        commands.push(Command { text, words, end, document: None });
        match end {
            "#" => rest = rest.trim_start_matches(|c| c != '\n'),
            "<<" => {
                let (delimiter, after) = delimiter(rest);
                delimiters.push((commands.len() - 1, delimiter));
                rest = after;
            }
            "\n" => {
                let mut path = path_written(&commands[line_start..]).map(str::to_owned);
                for (at, delimiter) in delimiters.drain(..) {
                    let text = take_document(&mut rest, &delimiter);
                    commands[at].document = Some(Document { path: path.take().unwrap_or_default(), text });
                }
                line_start = commands.len();
            }
            _ => {}
        }
    }
    commands
}

fn path_written<'a>(line: &'a [Command<'_>]) -> Option<&'a str> {
    let run =
        |program| line.iter().map(|it| it.split_at_program().1).find(|it| it.first().is_some_and(|it| it == program));
    if line.iter().any(|command| command.end == "|") && run("sed").is_some() {
        return Some(PIPED_TO_SED);
    }
    let redirected = || line.windows(2).filter(|pair| pair[0].end == ">").find_map(|pair| pair[1].words.first());
    run("tee").and_then(<[_]>::last).or_else(redirected).map(String::as_str)
}

/// The text before the first operator or comment that is not quoted, with its expansions masked, and the rest.
fn up_to_operator(text: &str) -> (String, &str) {
    let (mut masked, mut quote, mut chars) = (String::new(), None, text.chars());
    loop {
        let rest = chars.as_str();
        let Some(c) = chars.next() else { return (masked, rest) };
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => {
                masked.extend(chars.next().filter(|next| *next != '\n').into_iter().flat_map(|next| [c, next]));
                continue;
            }
            (_, '$' | '`') => {
                masked.push_str(COMPUTED);
                chars = after_expansion(rest).chars();
                continue;
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>') => return (masked, rest),
            (None, '#') if masked.is_empty() || masked.ends_with([' ', '\t']) => return (masked, rest),
            _ => {}
        }
        masked.push(c);
    }
}

/// `text` starts with `$` or a backquote.
fn after_expansion(text: &str) -> &str {
    let rest = text.get(1..).unwrap_or_default();
    match rest.chars().next() {
        _ if text.starts_with('`') => rest.split_once('`').map_or("", |(_, after)| after),
        Some('(' | '{') => split_bracketed(rest).1,
        _ => rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_'),
    }
}

/// The text with each expansion left as [`COMPUTED`], whatever quotes it has.
pub fn mask(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['$', '`']) {
        masked.extend([&rest[..at], COMPUTED]);
        rest = after_expansion(&rest[at..]);
    }
    masked + rest
}

fn delimiter(text: &str) -> (Delimiter<'_>, &str) {
    let text = text.trim_start_matches(['-', ' ', '\t']);
    let (word, rest) = text.split_at(text.find([' ', '\t', '\n', ';', '&', '|', '<', '>', ')']).unwrap_or(text.len()));
    let bare = word.trim_matches(['\'', '"', '\\']);
    (Delimiter(bare, bare == word), rest)
}

fn take_document(rest: &mut &str, Delimiter(end, is_expanded): &Delimiter<'_>) -> String {
    let mut document = String::new();
    while !rest.is_empty() {
        let line;
        (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.trim() == *end {
            break;
        }
        document.extend([line.trim_start_matches('\t'), "\n"]);
    }
    if *is_expanded { mask(&document) } else { document }
}
