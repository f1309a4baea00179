//! One word of a script: its quotes, and what the shell would expand in it.

/// Stands for text that is known only when the script runs.
pub const COMPUTED: &str = "$";

/// These end a word, as a blank does.
const OPERATORS: [char; 8] = ['\n', ';', '&', '|', '(', ')', '<', '>'];

#[derive(Default)]
pub struct Word<'a>(pub Vec<Part<'a>>);

pub enum Part<'a> {
    Text(String),
    /// `variable` is set if it is just the value of one. Unless it `is_quoted`, its blanks split the word.
    Expansion {
        variable: Option<&'a str>,
        is_quoted: bool,
    },
}

impl<'a> Word<'a> {
    /// Takes the word that `rest` starts with. `None`, with nothing left, if a quote is never closed.
    pub(super) fn take(rest: &mut &'a str) -> Option<Self> {
        let (mut word, mut quote) = (Self(vec![Part::Text(String::new())]), None);
        while let Some(c) = rest.chars().next() {
            let is_array = c == '(' && quote.is_none() && word.ends_with_equals();
            if let Some((variable, after)) = expansion(rest, is_array).filter(|_| quote != Some('\'')) {
                word.0.extend([Part::Expansion { variable, is_quoted: quote.is_some() }, Part::Text(String::new())]);
                *rest = after;
                continue;
            }
            let mut chars = rest[c.len_utf8()..].chars();
            let is_escape =
                quote.is_none() || (quote == Some('"') && chars.as_str().starts_with(['$', '`', '"', '\\', '\n']));
            match (quote, c) {
                (None, _) if c.is_ascii_whitespace() || OPERATORS.contains(&c) => break,
                (None, '\'' | '"') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (_, '\\') if is_escape => word.push(chars.next().filter(|next| *next != '\n')),
                _ => word.push(Some(c)),
            }
            *rest = chars.as_str();
        }
        quote.is_none().then_some(word)
    }

    /// With [`COMPUTED`] for each expansion.
    pub fn masked(&self) -> String {
        self.0.iter().map(|part| if let Part::Text(text) = part { text } else { COMPUTED }).collect()
    }

    fn push(&mut self, c: Option<char>) {
        if let Some(Part::Text(text)) = self.0.last_mut() {
            text.extend(c);
        }
    }

    fn ends_with_equals(&self) -> bool {
        matches!(&self.0[..], [Part::Text(text)] if text.ends_with('='))
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// If `text` starts with an expansion, or with an array's values: the variable that it is, and the text after it.
fn expansion(text: &str, is_array: bool) -> Option<(Option<&str>, &str)> {
    if let Some(rest) = text.strip_prefix('`') {
        return Some((None, rest.split_once('`').map_or("", |(_, after)| after)));
    }
    let rest = if is_array { text } else { text.strip_prefix('$')? };
    let (inside, after) = match rest.chars().next()? {
        '(' => ("", split_bracketed(rest, '(', ')').1),
        '{' => split_bracketed(rest, '{', '}'),
        c if is_in_name(c) => rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len())),
        _ => return None,
    };
    Some((is_name(inside).then_some(inside), after))
}

/// What is between the bracket that `text` starts with and its match, and the text after that. A bracket that is
/// quoted, escaped or in a comment does not count, and one that is never closed holds all the rest.
fn split_bracketed(text: &str, open: char, close: char) -> (&str, &str) {
    let inside = text.strip_prefix(open).unwrap_or(text);
    let (mut depth, mut quote, mut chars) = (0_usize, None, inside.char_indices());
    while let Some((at, c)) = chars.next() {
        match quote {
            None | Some('"') if c == '\\' => _ = chars.next(),
            None if c == '#' && open == '(' && inside[..at].chars().next_back().is_none_or(char::is_whitespace) => {
                chars.find(|(_, c)| *c == '\n');
            }
            None if c == open => depth += 1,
            None if c == close && depth == 0 => return (&inside[..at], &inside[at + 1..]),
            None if c == close => depth -= 1,
            None => quote = matches!(c, '\'' | '"').then_some(c),
            Some(_) => quote = quote.filter(|quote| *quote != c),
        }
    }
    (inside, "")
}

/// The text with [`COMPUTED`] for each expansion, whatever quotes it has.
pub fn mask(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['$', '`']) {
        masked.extend([&rest[..at], COMPUTED]);
        rest = expansion(&rest[at..], false).map_or(&rest[at + 1..], |(_, after)| after);
    }
    masked + rest
}
