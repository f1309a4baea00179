//! A script as a list of simple commands. Keywords count as words.

use super::words::{Word, mask};

const SHELLS: [&str; 2] = ["bash", "sh"];

/// Words that may come before a command's program.
const LEADING_WORDS: [&str; 14] =
    ["!", "{", "do", "elif", "else", "env", "exec", "if", "nohup", "sudo", "then", "time", "until", "while"];

/// In each list, the longest come first.
const REDIRECTIONS: [&str; 11] = ["&>>", "<<<", "<<-", "<<", ">>", ">&", "<&", "&>", ">|", "<", ">"];
const ENDS: [&str; 9] = ["&&", "||", "()", "\n", ";", "&", "|", "(", ")"];

#[derive(Default)]
pub struct Command<'a> {
    /// As it was written.
    pub text: &'a str,
    /// Without its redirections.
    pub parts: Vec<Word<'a>>,
    /// The same words, masked.
    pub words: Vec<String>,
    /// A quote in it is never closed, so it has no words, and holds the rest of the script.
    pub is_cut: bool,
    /// The first file that it sends output to.
    pub output: Option<String>,
    /// Its here-document, masked if the shell would expand it.
    pub document: Option<String>,
    /// The operator after it.
    pub end: &'a str,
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

pub fn parse(script: &str) -> Vec<Command<'_>> {
    let (mut commands, mut documents, mut rest) = (Vec::<Command<'_>>::new(), Vec::new(), script);
    while !rest.is_empty() {
        let (command, delimiters) = take_command(&mut rest);
        documents.extend(delimiters.into_iter().map(|delimiter| (commands.len(), delimiter)));
        let ends_line = command.end == "\n";
        commands.push(command);
        for (at, (end, is_expanded)) in documents.drain(..if ends_line { documents.len() } else { 0 }) {
            let document = take_document(&mut rest, &end);
            commands[at].document = Some(if is_expanded { mask(&document) } else { document });
        }
    }
    commands
}

/// Also gives the word that ends each of its here-documents, and whether the text before that is expanded.
fn take_command<'a>(rest: &mut &'a str) -> (Command<'a>, Vec<(String, bool)>) {
    let (mut command, mut delimiters, start, mut redirection) = (Command::default(), Vec::new(), *rest, None);
    while !rest.is_empty() && command.end.is_empty() {
        let after_descriptor = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let after_descriptor = if after_descriptor.starts_with(['<', '>']) { after_descriptor } else { *rest };
        if let Some(after) = rest.strip_prefix([' ', '\t', '\r', '\x0c']).or_else(|| rest.strip_prefix("\\\n")) {
            *rest = after;
        } else if rest.starts_with('#') {
            *rest = rest.trim_start_matches(|c| c != '\n');
        } else if let Some(operator) = REDIRECTIONS.into_iter().find(|it| after_descriptor.starts_with(it)) {
            (*rest, redirection) = (&after_descriptor[operator.len()..], Some(operator));
        } else if let Some(end) = ENDS.into_iter().find(|end| rest.starts_with(end)) {
            (*rest, command.end) = (&rest[end.len()..], end);
        } else {
            let (written, word) = (*rest, Word::take(rest));
            command.text = &start[..start.len() - rest.len()];
            let Some(word) = word else { return (Command { text: start, is_cut: true, ..Command::default() }, vec![]) };
            match redirection.take() {
                Some("<<" | "<<-") => delimiters.push((word.masked(), written.starts_with(&word.masked()))),
                Some(">" | ">>" | ">|" | "&>" | "&>>") => _ = command.output.get_or_insert(word.masked()),
                Some(_) => {}
                None => command.parts.push(word),
            }
        }
    }
    command.words = command.parts.iter().map(Word::masked).collect();
    (command, delimiters)
}

fn take_document(rest: &mut &str, end: &str) -> String {
    let mut document = String::new();
    while !rest.is_empty() {
        let line;
        (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.trim() == end {
            break;
        }
        document.extend([line.trim_start_matches('\t'), "\n"]);
    }
    document
}
