//! Scripts that call an EKS image's bootstrap script, or edit it.

use super::{
    call::{Call, stripes_disks},
    files::{Files, path_written},
    flags::Flags,
    found::{Bootstrap, Found, Piece},
};
use crate::node::shell::{self, COMPUTED, Command, Flow};

const BOOTSTRAP_SCRIPT: &str = "/etc/eks/bootstrap.sh";

/// The `sed` scripts with which eksctl and Terraform's EKS module add flags, as the text before and after the flags.
const KNOWN_EDITS: [(&str, &str); 2] = [
    (r#"s/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 "#, r#""/"#),
    (r#"/^KUBELET_EXTRA_ARGS=/a KUBELET_EXTRA_ARGS+=" "#, r#"""#),
];

/// Gives the scripts and documents that are inside this one, after the files that were `written` before it ran.
pub fn read(script: &str, written: Vec<(String, Vec<u8>)>, found: &mut Found) -> Vec<Piece> {
    let commands = shell::parse(script);
    let (mut flow, mut files, mut always_run) = (Flow::default(), Files::default(), Vec::new());
    for command in &commands {
        let always_runs = flow.always_runs(command, is_call(command));
        files.note(command, always_runs);
        always_run.push(always_runs);
    }
    if commands.iter().any(is_call) && !flow.always_joins() {
        found.calls.push(Call::default());
    }
    let mut pieces: Vec<_> = written.into_iter().map(|(path, content)| files.piece(&path, content)).collect();
    for (at, (command, always_runs)) in commands.iter().zip(always_run).enumerate() {
        pieces.extend(read_command(command, always_runs, found));
        pieces.extend(command.document.as_ref().map(|document| match document.clone().into_bytes() {
            content if always_runs => files.piece(path_written(&commands[at..]), content),
            content => Piece::Doubtful(content),
        }));
    }
    pieces
}

fn is_call(command: &Command<'_>) -> bool {
    command.split_at_program().1.first().is_some_and(|program| program == BOOTSTRAP_SCRIPT)
}

/// Gives the script that the command hands to a shell.
fn read_command(command: &Command<'_>, always_runs: bool, found: &mut Found) -> Option<Piece> {
    let (leading, words) = command.split_at_program();
    if let Some(inner) = leading.iter().position(|word| word == "-c").and_then(|at| command.words.get(at + 1)) {
        let inner = inner.clone().into_bytes();
        return Some(if always_runs { Piece::Script(inner) } else { Piece::Doubtful(inner) });
    }
    match words {
        [_, arguments @ ..] if is_call(command) => {
            found.bootstrap = Some(Bootstrap::AmazonLinux);
            found.note_mentions(&leading.join(" "));
            let (_, written) = command.text.split_once(BOOTSTRAP_SCRIPT).unwrap_or_default();
            found.calls.push(Call::parse(arguments, written));
        }
        [program, arguments @ ..] if always_runs && program.rsplit('/').next() == Some("setup-local-disks") => {
            found.note_disks(stripes_for_kubelet(arguments));
        }
        [program, .., target] if program == "mount" && target.trim_end_matches('/') == "/var/lib/kubelet" => {
            found.note_disks(None);
        }
        _ => match added_flags(words).filter(|_| always_runs) {
            Some(flags) => found.appended.append(Flags::parse(flags)),
            None => found.note_mentions(command.text),
        },
    }
    None
}

/// Takes the arguments of `setup-local-disks`.
fn stripes_for_kubelet(arguments: &[String]) -> Option<bool> {
    if arguments.iter().any(|word| word == "--no-bind-kubelet" || word == "--no-bind-mounts") {
        return Some(false);
    }
    let mode = arguments.iter().find(|word| !word.starts_with(['-', '/']))?;
    stripes_disks(mode).filter(|_| !arguments.iter().any(|word| word.contains(COMPUTED)))
}

fn added_flags(words: &[String]) -> Option<&str> {
    let [sed, _in_place, edit, file] = words else { return None };
    let flags = KNOWN_EDITS.iter().find_map(|(before, after)| edit.strip_prefix(before)?.strip_suffix(after));
    flags.filter(|_| sed == "sed" && file == BOOTSTRAP_SCRIPT)
}
