//! Which commands of a script are sure to run. No condition is evaluated, so in doubt a command does not.

use std::{collections::BTreeSet, mem};

use super::commands::Command;

/// These are run for their effect, and taken to succeed. Any other program before `&&` may be a condition.
const ACTIONS: [&str; 20] = [
    ".", "apt-get", "cat", "cd", "chmod", "chown", "cp", "dnf", "echo", "export", "mkdir", "mv", "rm", "sed", "set",
    "sleep", "source", "tee", "touch", "yum",
];

/// Follows a script command by command.
#[derive(Default)]
pub struct Flow<'a> {
    block: Block<'a>,
    outer: Vec<Block<'a>>,
    /// Named, with its body yet to open.
    function: Option<&'a str>,
    joining_functions: BTreeSet<&'a str>,
    /// An `exit 0` or a `return` may have skipped what follows.
    may_have_left: bool,
    /// The operator that came last, or nothing if a command did.
    operator: &'a str,
    follows_action: bool,
    /// Whatever comes after the last command sees the variables that it has set.
    pub sets_variables: bool,
}

#[derive(Default)]
struct Block<'a> {
    kind: Kind<'a>,
    may_be_skipped: bool,
    is_in_subshell: bool,
    /// Within a list, after a `&&` or `||` that may skip the rest of it.
    is_guarded: bool,
    /// Whether the branch at hand is sure to join the cluster, or to fail.
    joins: bool,
    earlier_branch_does_not: bool,
    has_default_branch: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Kind<'a> {
    /// Also what surrounds an `if` or a loop, since its first condition always runs.
    #[default]
    Group,
    Subshell,
    If,
    Case,
    Loop,
    Function {
        name: &'a str,
        may_have_left: bool,
    },
}

impl<'a> Flow<'a> {
    /// Whether the next command always runs. `joins` says that it joins the cluster.
    pub fn always_runs(&mut self, command: &'a Command<'a>, joins: bool) -> bool {
        let is_pattern = command.end == ")" && self.block.kind == Kind::Case;
        let is_piped = self.operator == "|" || matches!(command.end, "|" | "&");
        if !command.words.is_empty() && !is_pattern {
            self.operator = "";
            self.take_keywords(&command.words);
            self.take_program(command, joins);
        }
        let may_be_skipped = self.block.may_be_skipped || self.block.is_guarded;
        self.sets_variables = !(may_be_skipped || is_piped || self.block.is_in_subshell);
        let always_runs = !(may_be_skipped || self.may_have_left);
        self.take_operator(command);
        always_runs
    }

    /// Whether every way through the script joins the cluster, or fails.
    pub fn always_joins(&self) -> bool {
        self.outer.first().unwrap_or(&self.block).joins
    }

    fn take_keywords(&mut self, words: &'a [String]) {
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            match word {
                "if" | "while" | "until" => self.open(Kind::Group),
                "for" | "select" => return self.open(Kind::Group),
                "case" => return self.open(Kind::Case),
                "then" if self.block.kind != Kind::If => self.open(Kind::If),
                "do" => self.open(Kind::Loop),
                "elif" | "else" => self.next_branch(word == "else"),
                "fi" | "done" => (0..2).for_each(|_| self.close()),
                "esac" | "}" => self.close(),
                "function" => self.function = words.next(),
                "{" => {
                    let may_have_left = self.may_have_left;
                    let function = self.function.take().map(|name| Kind::Function { name, may_have_left });
                    self.open(function.unwrap_or_default());
                }
                "then" | "!" => {}
                _ => return,
            }
        }
    }

    fn take_program(&mut self, command: &'a Command<'a>, joins: bool) {
        let (leading, words) = command.split_at_program();
        let [program, argument] = [0, 1].map(|at| words.get(at).map_or("", String::as_str));
        self.follows_action = ACTIONS.contains(&program) && !leading.iter().any(|word| word == "!");
        let fails = program == "exit" && argument.parse().is_ok_and(|status: u8| status > 0);
        if joins || fails || self.joining_functions.contains(program) {
            self.block.joins |= !self.block.is_guarded && !self.may_have_left;
        }
        self.may_have_left |= program == "return" || (program, argument) == ("exit", "0");
    }

    fn take_operator(&mut self, command: &'a Command<'a>) {
        match command.end {
            // A list goes on over the end of a line.
            "\n" if matches!(self.operator, "&&" | "||" | "|") => return,
            "\n" | ";" | "&" => self.block.is_guarded = false,
            "&&" => self.block.is_guarded |= !self.follows_action,
            "||" => self.block.is_guarded = true,
            "()" => self.function = command.words.last().map(String::as_str),
            "(" => {
                self.open(Kind::Subshell);
                self.block.may_be_skipped |= self.function.take().is_some();
            }
            ")" if self.block.kind == Kind::Subshell => self.close(),
            ")" if self.block.kind == Kind::Case => self.next_branch(command.words.last().is_some_and(|it| it == "*")),
            _ => {}
        }
        self.operator = command.end;
    }

    fn open(&mut self, kind: Kind<'a>) {
        let is_plain = matches!(kind, Kind::Group | Kind::Subshell);
        let may_be_skipped = self.block.may_be_skipped || self.block.is_guarded || !is_plain;
        let is_in_subshell = self.block.is_in_subshell || kind == Kind::Subshell;
        // What comes before a case's first pattern is no branch.
        let block = Block { kind, may_be_skipped, is_in_subshell, joins: kind == Kind::Case, ..Block::default() };
        self.outer.push(mem::replace(&mut self.block, block));
    }

    fn next_branch(&mut self, is_default: bool) {
        self.block.earlier_branch_does_not |= !mem::take(&mut self.block.joins);
        self.block.has_default_branch |= is_default;
    }

    fn close(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let closed = mem::replace(&mut self.block, outer);
        let joins = match closed.kind {
            // A loop around the call is there to try it again.
            Kind::Group | Kind::Loop => closed.joins,
            Kind::Subshell => closed.joins && closed.may_be_skipped == self.block.may_be_skipped,
            Kind::If | Kind::Case => closed.joins && closed.has_default_branch && !closed.earlier_branch_does_not,
            Kind::Function { name, may_have_left } => {
                self.joining_functions.extend(closed.joins.then_some(name));
                self.may_have_left = may_have_left;
                false
            }
        };
        self.block.joins |= joins && !self.block.is_guarded;
        self.follows_action = false;
    }
}
