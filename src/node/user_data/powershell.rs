//! On Windows the kubelet's flags are one quoted argument of `Start-EKSBootstrap.ps1`.

use super::{
    call::Call,
    flags::Flags,
    found::{Bootstrap, Found},
};
use crate::node::shell::{self, COMPUTED};

/// In lower case, since PowerShell takes any.
const PARAMETER: &str = "kubeletextraargs";

pub fn read(script: &str, found: &mut Found) {
    found.bootstrap = Some(Bootstrap::Windows);
    let mut blocks = Blocks::default();
    let script = without_block_comments(script).replace("`\n", " ");
    for line in script.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let lower = line.to_ascii_lowercase();
        let (before, rest) = line.split_at(lower.find(PARAMETER).unwrap_or(line.len()));
        blocks.follow(before);
        match rest.get(PARAMETER.len()..) {
            Some(argument) => {
                let argument = argument.trim_start_matches([' ', ':']);
                let quoted = ['"', '\''].into_iter().find_map(|quote| argument.strip_prefix(quote)?.split_once(quote));
                found.calls.push(call(&quoted.map_or(COMPUTED.into(), |(flags, _)| shell::mask(flags))));
                found.calls.extend((blocks.doubtful > 0).then(Call::default));
            }
            // `@name` passes a table of arguments.
            None if lower.contains("eksbootstrap") && line.contains(" @") => found.calls.push(call(COMPUTED)),
            None => found.note_mentions(line),
        }
        blocks.follow(rest);
    }
}

fn call(flags: &str) -> Call {
    Call { flags: Flags::parse(flags), ..Call::default() }
}

fn without_block_comments(script: &str) -> String {
    let mut parts = script.split("<#");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("#>")?.1))).collect()
}

/// Of all blocks in braces, only that of a `try` is sure to run.
#[derive(Default)]
struct Blocks {
    /// How many are open, from the outermost that may not run.
    doubtful: usize,
    follows_try: bool,
}

impl Blocks {
    fn follow(&mut self, text: &str) {
        for part in text.split_inclusive(['{', '}']) {
            if let Some(word) = part.trim_end_matches('{').split_whitespace().next_back() {
                self.follows_try = word.eq_ignore_ascii_case("try");
            }
            match part.chars().next_back() {
                Some('{') if self.doubtful > 0 || !self.follows_try => self.doubtful += 1,
                Some('}') => self.doubtful = self.doubtful.saturating_sub(1),
                _ => {}
            }
        }
    }
}
