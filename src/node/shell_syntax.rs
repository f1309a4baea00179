//! Quotes and brackets in a shell script, for the readers of user data and of the autoscaler's command line.

/// The quote that is open once `c` has been read.
pub fn quote_after(c: char, quote: Option<char>) -> Option<char> {
    if quote.is_none() && matches!(c, '\'' | '"') { Some(c) } else { quote.filter(|quote| *quote != c) }
}

/// What is between the `(` or `{` that `text` starts with and its match, and the text after that. A bracket that is
/// quoted, escaped or in a comment does not count, and one that is never closed holds all the rest.
pub fn split_bracketed(text: &str) -> (&str, &str) {
    let (open, close) = if text.starts_with('{') { ('{', '}') } else { ('(', ')') };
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
            _ => quote = quote_after(c, quote),
        }
    }
    (inside, "")
}
