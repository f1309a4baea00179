//! What a script does to the files that user data writes, which may then not count as they were written.

use std::collections::{BTreeMap, BTreeSet};

use super::found::Piece;
use crate::node::shell::{COMPUTED, Command};

/// Stands for the path of a here-document that goes through `sed` on its way.
const PIPED_TO_SED: &str = "-";

const MOST_EDITS: usize = 16;

#[derive(Default)]
pub struct Files<'a> {
    /// Named by a command that may not run.
    doubtful: BTreeSet<&'a str>,
    /// The text that each edit by `sed` replaces, if that is plain to see.
    edits: BTreeMap<&'a str, Vec<Option<&'a str>>>,
}

impl<'a> Files<'a> {
    pub fn note(&mut self, command: &'a Command<'a>, always_runs: bool) {
        if !always_runs {
            let paths = command.words.iter().chain(&command.output).map(|word| word.trim_start_matches("file://"));
            self.doubtful.extend(paths.filter(|path| path.contains('/')));
        }
        let [program, arguments @ ..] = command.split_at_program().1 else { return };
        if program != "sed" {
            return;
        }
        let arguments = arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-'));
        let (scripts, mut others): (Vec<_>, Vec<_>) = arguments.partition(|word| replaced_by(word).is_some());
        let mut edits: Vec<_> =
            scripts.iter().flat_map(|script| script.split_terminator(';')).map(replaced_by).collect();
        // Then one of the others is a script of another sort.
        if edits.is_empty() || others.len() > 1 || edits.len() > MOST_EDITS {
            edits = vec![None];
        }
        if others.len() <= usize::from(scripts.is_empty()) {
            others = vec![PIPED_TO_SED];
        }
        others.into_iter().for_each(|path| self.edits.entry(path).or_default().extend(&edits));
    }

    /// The file as far as it is known, with [`COMPUTED`] for each placeholder.
    pub fn piece(&self, path: &str, content: Vec<u8>) -> Piece {
        if self.doubtful.contains(path) {
            return Piece::Doubtful(content);
        }
        let Some(edits) = self.edits.get(path) else { return Piece::Any(content) };
        let text = String::from_utf8(content.clone()).ok().filter(|_| edits.len() <= MOST_EDITS);
        let edited =
            text.and_then(|text| edits.iter().try_fold(text, |text, old| Some(text.replace((*old)?, COMPUTED))));
        edited.map_or(Piece::Doubtful(content), |text| Piece::Any(text.into_bytes()))
    }
}

/// The file that the here-document of the first of these commands ends up in. Empty if there is none.
pub fn path_written<'a>(commands: &'a [Command<'_>]) -> &'a str {
    let pipeline = || commands.iter().take(1 + commands.iter().take_while(|command| command.end == "|").count());
    let run =
        |program| pipeline().map(|it| it.split_at_program().1).find(|it| it.first().is_some_and(|it| it == program));
    let written = run("tee").and_then(<[_]>::last).or_else(|| pipeline().find_map(|command| command.output.as_ref()));
    if run("sed").is_some() { PIPED_TO_SED } else { written.map_or("", String::as_str) }
}

/// The `OLD` of `s/OLD/NEW/`, unless it is a pattern.
fn replaced_by(script: &str) -> Option<&str> {
    let mut rest = script.trim_start().strip_prefix('s')?.chars();
    let delimiter = rest.next().filter(char::is_ascii_punctuation)?;
    let (old, _) = rest.as_str().split_once(delimiter)?;
    Some(old).filter(|old| !old.is_empty() && !old.contains(['*', '[', '\\', '^', '$', '+', '?', '(']))
}
