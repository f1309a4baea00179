//! Finds the autoscaler's arguments in a script that starts it. Nothing is run, and what a command would print is
//! unknown.

use std::{collections::HashSet, mem};

use anyhow::{Context, ensure};

use super::variables::{Variables, Word, describe};
use crate::node::shell::{self, Command, Flow, Part, is_name};

const SHELLS: [&str; 5] = ["ash", "bash", "dash", "sh", "zsh"];
const KEYWORDS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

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
    let (mut shell, mut call) = (Shell { variables: variables.clone(), exported, exports_all: false }, None);
    let (commands, mut flow) = (shell::parse(&script.text), Flow::default());
    for command in &commands {
        ensure!(!command.is_cut, "its script has a quote that is not closed");
        flow.always_runs(command, false);
        let keywords = command.words.iter().take_while(|word| KEYWORDS.contains(&word.as_str())).count();
        if shell.follow(command, keywords, flow.sets_variables)? {
            continue;
        }
        let assignments = command.words[keywords..].iter().map_while(|word| assignment(word)).count();
        let (prefix, rest) = command.parts[keywords..].split_at(assignments);
        let mut words = Vec::new();
        for word in rest {
            match word.masked().as_str() {
                "$@" | "$*" => {
                    script_arguments.iter().try_for_each(|word| shell.variables.spend(&word.text).map(drop))?;
                    words.extend(script_arguments.iter().cloned());
                }
                _ => words.extend(shell.expand(word, true)?),
            }
        }
        let mut own_words =
            words.iter().skip_while(|word| assignment(&word.text).is_some() || !is_autoscaler(&word.text));
        if !own_words.any(|word| word.text.starts_with('-')) {
            continue;
        }
        ensure!(call.is_none(), "its script starts cluster-autoscaler with flags more than once");
        // What stands before a command is for that command alone.
        let mut own = shell.clone();
        prefix.iter().try_for_each(|word| own.assign(word, true, true))?;
        own.variables.retain(|name| own.exported.contains(name));
        call = Some(after_env(words, &mut own.variables)?);
        *variables = own.variables;
    }
    let words = call.context("its script never starts cluster-autoscaler with flags")?;
    Ok(words.into_iter().skip_while(|word| !is_autoscaler(&word.text)).collect())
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
    /// Takes in a command that only changes variables, and says whether it was one. It begins after its `keywords`.
    fn follow(&mut self, command: &Command<'_>, keywords: usize, is_certain: bool) -> anyhow::Result<bool> {
        let (words, parts) = (&command.words[keywords..], &command.parts[keywords..]);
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
                parts.iter().try_for_each(|word| self.assign(word, is_certain, exports))?;
            }
            "unset" => names.for_each(|name| self.variables.assign(name, is_certain.then(String::new))),
            "read" => names.for_each(|name| self.variables.assign(name, None)),
            "for" => names.take(1).for_each(|name| self.variables.assign(name, None)),
            "set" => self.exports_all |= has_option('a') || arguments.iter().any(|word| word == "allexport"),
            _ if words.iter().all(|word| assignment(word).is_some()) => {
                parts.iter().try_for_each(|word| self.assign(word, is_certain, false))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes in a word, if it is an assignment. One that may not be made leaves the value unknown.
    fn assign(&mut self, word: &shell::Word<'_>, is_certain: bool, exports: bool) -> anyhow::Result<()> {
        let Word { text, unknown } = self.expand(word, false)?.pop().unwrap_or_default();
        let Some((name, appends, value)) = assignment(&text) else { return Ok(()) };
        let start = if appends { self.variables.get(name) } else { Some("") };
        let start = start.filter(|_| is_certain && unknown.is_none()).map(|it| self.variables.spend(it)).transpose()?;
        self.variables.assign(name, start.map(|start| start.to_owned() + value));
        self.exported.extend((exports || self.exports_all).then(|| name.to_owned()));
        Ok(())
    }

    /// Replaces `$NAME` and `${NAME}`. If it `splits`, the blanks in a value that is not quoted part words.
    fn expand(&self, word: &shell::Word<'_>, splits: bool) -> anyhow::Result<Vec<Word>> {
        let (mut words, mut last) = (Vec::new(), Word::default());
        for part in &word.0 {
            match *part {
                Part::Text(ref text) => last.text += text,
                Part::Expansion { variable, is_quoted } => match variable.and_then(|name| self.variables.get(name)) {
                    Some(value) if splits && !is_quoted => {
                        let mut pieces = self.variables.spend(value)?.split(|c: char| c.is_ascii_whitespace());
                        last.text.extend(pieces.next());
                        words.extend(pieces.map(|it| mem::replace(&mut last, Word { text: it.into(), unknown: None })));
                    }
                    Some(value) => last.text += self.variables.spend(value)?,
                    None => {
                        last.text += shell::COMPUTED;
                        last.unknown.get_or_insert_with(|| describe(variable.unwrap_or_default()));
                    }
                },
            }
        }
        let may_vanish = word.0.iter().any(|part| matches!(part, Part::Expansion { is_quoted: false, .. }));
        Ok(words.into_iter().chain([last]).filter(|word| !may_vanish || !word.text.is_empty()).collect())
    }
}

/// The name, whether it has `+=`, and the value.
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
            ("A=(-a -b); B=1; cat <<END\nB=2\nEND\ncluster-autoscaler -$A -$B", "?|-1"),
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
        fn damage_further_on_changes_no_argument(tail in r#"(\$|\(|\)|\{|\}|`|'|"|\\|\n| |#|;|=|TWO|U|é){0,16}"#) {
            if let Ok(arguments) = arguments(&format!("cluster-autoscaler -a {tail}")) {
                prop_assert!(arguments.starts_with("-a"));
            }
        }
    }
}
