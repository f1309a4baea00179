//! Finds the autoscaler's arguments in a script that starts it. Nothing is run, and what a command would print is
//! unknown.

use std::collections::HashSet;

use anyhow::{Context, bail, ensure};

use super::{
    script::{Command, commands, reference},
    variables::{Variables, Word, describe, is_name},
};
use crate::node::shell_syntax::quote_after;

const SHELLS: [&str; 5] = ["ash", "bash", "dash", "sh", "zsh"];

/// Brackets the description of an unknown value while a line is split into words. No argument can hold it.
const MARK: char = '\0';

/// The words that the autoscaler is started with. `variables` become those that it is started with.
pub fn autoscaler_words(command_line: Vec<Word>, variables: &mut Variables) -> anyhow::Result<Vec<Word>> {
    let command_line = after_env(command_line, variables)?;
    let is_dash_c = |word: &Word| word.text.starts_with('-') && !word.text.starts_with("--") && word.text.contains('c');
    let mut after_shell = command_line.iter().skip_while(|word| !SHELLS.contains(&file_name(&word.text)));
    let Some(script) = after_shell.find(|word| is_dash_c(word)).and_then(|_| after_shell.find(|it| it.text != "--"))
    else {
        return Ok(command_line);
    };
    // The first is the script's `$0`.
    let script_arguments: Vec<_> = after_shell.skip(1).cloned().collect();

    let exported = variables.all_names().cloned().collect();
    let (mut shell, mut calls) = (Shell { variables: variables.clone(), exported, exports_all: false }, Vec::new());
    for command in commands(&script.text) {
        let (prefix, rest) = command.words.split_at(command.words.iter().map_while(|it| assignment(it)).count());
        let words = split(&rest.join(" "), &shell.variables)?;
        let mut call = words.iter().skip_while(|word| assignment(word).is_some() || !is_autoscaler(word));
        if shell.follow(&command)? || !call.any(|word| word.starts_with('-') || is_all_arguments(word)) {
            continue;
        }
        // What stands before a command is for that command alone.
        let mut own = shell.clone();
        prefix.iter().try_for_each(|word| own.assign(word, true, true))?;
        own.variables.retain(|name| own.exported.contains(name));
        let spread =
            |word: &String| if is_all_arguments(word) { script_arguments.clone() } else { vec![to_word(word)] };
        let words = after_env(words.iter().flat_map(spread).collect(), &mut own.variables)?;
        calls.push((words.into_iter().skip_while(|word| !is_autoscaler(&word.text)).collect(), own.variables));
    }
    match <[_; 1]>::try_from(calls) {
        Ok([(call, environment)]) => {
            *variables = environment;
            Ok(call)
        }
        Err(calls) => bail!("its script starts cluster-autoscaler with flags {} times, not once", calls.len()),
    }
}

/// Takes in the assignments of an `env` that starts the program, and gives the words after them.
fn after_env(mut words: Vec<Word>, variables: &mut Variables) -> anyhow::Result<Vec<Word>> {
    let is_wrapper = |text: &str| !is_autoscaler(text) && !SHELLS.contains(&file_name(text)) && !text.contains('=');
    let mut wrappers = words.iter().take_while(|word| is_wrapper(&word.text));
    let Some(env) = wrappers.position(|word| file_name(&word.text) == "env") else { return Ok(words) };
    let mut rest = words.split_off(env + 1).into_iter().peekable();
    rest.next_if(|word| word.text == "--");
    ensure!(
        rest.peek().is_none_or(|word| !word.text.starts_with('-')),
        "it gives env an option, which is not followed"
    );
    while let Some(Word { text, unknown }) = rest.next_if(|word| word.text.contains('=')) {
        let (name, value) = text.split_once('=').unwrap_or_default();
        variables.assign(name, unknown.is_none().then(|| value.to_owned()));
    }
    Ok(rest.collect())
}

/// A script's variables, so far.
#[derive(Clone)]
struct Shell {
    variables: Variables,
    exported: HashSet<String>,
    exports_all: bool,
}

impl Shell {
    /// Takes in a command that only changes variables, and says whether it was one.
    fn follow(&mut self, Command { words, is_certain }: &Command) -> anyhow::Result<bool> {
        let (program, arguments) = words.split_first().map_or(("", &[][..]), |(first, rest)| (first.as_str(), rest));
        let has_option = |letter| arguments.iter().any(|word| word.starts_with('-') && word.contains(letter));
        let names = arguments.iter().filter(|word| is_name(word));
        match program {
            "export" | "declare" | "typeset" | "readonly" | "local" => {
                let exports = program == "export" || has_option('x');
                for name in names.filter(|_| exports) {
                    if self.exported.insert(name.clone()) && !is_certain {
                        self.variables.assign(name, None);
                    }
                }
                arguments.iter().try_for_each(|word| self.assign(word, *is_certain, exports))?;
            }
            "unset" => names.for_each(|name| self.variables.assign(name, is_certain.then(String::new))),
            "read" => names.for_each(|name| self.variables.assign(name, None)),
            "for" => names.take(1).for_each(|name| self.variables.assign(name, None)),
            "set" => self.exports_all |= has_option('a') || arguments.iter().any(|word| word == "allexport"),
            _ if words.iter().all(|word| assignment(word).is_some()) => {
                words.iter().try_for_each(|word| self.assign(word, *is_certain, false))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes in a word, if it is an assignment. One that may not be made leaves the value unknown.
    fn assign(&mut self, word: &str, is_certain: bool, exports: bool) -> anyhow::Result<()> {
        let Some((name, appends, written)) = assignment(word) else { return Ok(()) };
        let start = if appends { format!("\"${name}\"") } else { String::new() };
        let value = to_word(&split(&(start + written), &self.variables)?.join(" ")).known();
        let is_array = written.starts_with('(');
        self.variables.assign(name, value.filter(|_| is_certain && !is_array));
        self.exported.extend((exports || self.exports_all).then(|| name.to_owned()));
        Ok(())
    }
}

/// The name, whether it has `+=`, and the value as it is written.
fn assignment(word: &str) -> Option<(&str, bool, &str)> {
    let (left, value) = word.split_once('=')?;
    let name = left.strip_suffix('+').unwrap_or(left);
    is_name(name).then_some((name, name != left, value))
}

pub fn is_autoscaler(program: &str) -> bool {
    file_name(program).starts_with("cluster-autoscaler") && !program.starts_with('-')
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_all_arguments(word: &str) -> bool {
    matches!(word, "$@" | "$*")
}

fn to_word(text: &str) -> Word {
    Word { text: text.to_owned(), unknown: text.split(MARK).nth(1).map(|what| what.replace('+', " ")) }
}

fn split(text: &str, variables: &Variables) -> anyhow::Result<Vec<String>> {
    shlex::split(&expand(text, variables)).context("its script has a quote that is not closed")
}

/// Replaces `$NAME` and `${NAME}` outside single quotes. Whatever else the shell would work out becomes a mark.
fn expand(command: &str, variables: &Variables) -> String {
    let (mut expanded, mut rest, mut quote) = (String::new(), command, None);
    while let Some(c) = rest.chars().next() {
        let after = &rest[c.len_utf8()..];
        if let Some((inside, tail)) = reference(c, after).filter(|_| quote != Some('\'')) {
            // The kubelet has replaced every `$(NAME)` that it could.
            match variables.get(inside).filter(|_| c == '$' && !after.starts_with('(')) {
                Some(value) => expanded.extend(value.chars().flat_map(|c| escaped(c, quote.is_some()))),
                None => expanded += &format!("{MARK}{}{MARK}", describe(inside).replace(' ', "+")),
            }
            rest = tail;
            continue;
        }
        let is_escape = c == '\\' && quote != Some('\'');
        let taken = c.len_utf8() + after.chars().next().filter(|_| is_escape).map_or(0, char::len_utf8);
        quote = quote_after(c, quote);
        expanded += &rest[..taken];
        rest = &rest[taken..];
    }
    expanded
}

/// A value's own quotes are plain text, while its spaces split it unless it stands in quotes.
fn escaped(c: char, is_quoted: bool) -> impl Iterator<Item = char> {
    let is_special = matches!(c, '"' | '\\') || (!is_quoted && matches!(c, '\'' | '#'));
    is_special.then_some('\\').into_iter().chain([c])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// The autoscaler's arguments, with `?` for each that is unknown.
    fn arguments(script: &str) -> anyhow::Result<String> {
        let mut variables = Variables::default();
        variables.set("TWO", Some("-a -b='c'".into()));
        let words = ["/bin/sh", "-ec", script, "zero", "-x"].map(|text| Word { text: text.into(), unknown: None });
        let words = autoscaler_words(words.into(), &mut variables)?.into_iter().skip(1);
        Ok(words.map(|word| word.known().unwrap_or("?".into())).collect::<Vec<_>>().join("|"))
    }

    #[test]
    fn a_script_gives_the_words_that_a_shell_would() {
        for (script, expected) in [
            ("exec ./cluster-autoscaler -a \\\n  -b='c d' # -e\necho -f", "-a|-b=c d"),
            ("echo it\\'s; /cluster-autoscaler -a >/log 2>&1 && sleep -1", "-a"),
            ("cluster-autoscaler $TWO \"${TWO}\" '$TWO' \\$TWO", "-a|-b='c'|-a -b='c'|$TWO|$TWO"),
            ("export N=prod\nM=$(cat /m | cut -f1)\nO=$N-1 cluster-autoscaler -a=$N -b=$M", "-a=prod|?"),
            ("cluster-autoscaler -a=`b c` -d=${E:-f} \"-g=$(h \"i j\")\" -k='^l$'", "?|?|?|-k=^l$"),
            ("cluster-autoscaler -a=$(b | tr -d ')') -c -d=$(e \"(\" \\)) -f=${G:-${H:-i j} k} -l", "?|-c|?|?|-l"),
            ("R=$(\n  # the node's (region\n  echo a#b $#\n)\ncluster-autoscaler -a=$R -b=${C#d} -e", "?|?|-e"),
            ("echo starting cluster-autoscaler; cluster-autoscaler \"$@\" -y", "-x|-y"),
            ("cluster-autoscaler -a 2>&1 -b >>/log -c", "-a|-b|-c"),
            ("A=-a; A+=' -b'; B=$A C=$B; cluster-autoscaler $C", "-a|-b"),
            ("A=1; A=2 true; A=3 cluster-autoscaler -a=$A; A=4", "-a=1"),
            ("A=1; if x; then A=2; else B=3; fi; C=4; cluster-autoscaler -a=$A -b=$B -c=$C", "?|?|-c=4"),
            ("A=1 B=1; x &&\n A=2; case $X in a) B=2;; esac; C=3 && cluster-autoscaler -a=$A -b=$B -c=$C", "?|?|-c=3"),
            (
                "A=1 B=1 C=1; (A=2); f() { B=2; }; for C in 2; do x; done; D=4; cluster-autoscaler -$A -$B -$C -$D",
                "?|?|?|-4",
            ),
            ("A=(-a -b); B=1; cat <<END\nB=2\nEND\ncluster-autoscaler -$A -$B", "?|?"),
        ] {
            assert_eq!(arguments(script).unwrap(), expected, "{script}");
        }
        for script in ["/start.sh -a", "cluster-autoscaler -a || cluster-autoscaler -b", "cluster-autoscaler '-a"] {
            assert!(arguments(script).is_err(), "{script}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_mark_is_taken_for_a_value(tail in r#"(\$|\(|\)|\{|\}|`|'|"|\\|\n| |#|;|=|TWO|U|é){0,16}"#) {
            if let Ok(arguments) = arguments(&format!("cluster-autoscaler -a {tail}")) {
                prop_assert!(arguments.starts_with("-a") && !arguments.contains(MARK));
            }
        }
    }
}
