//! Characters that come along with text pasted from a web page or a chat, and look like a space or like nothing.

use std::fmt;

#[derive(Clone, Copy)]
pub struct OddSpace(char);

impl OddSpace {
    pub fn new(c: char) -> Option<Self> {
        ((c.is_whitespace() && !c.is_ascii()) || has_no_width(c)).then_some(Self(c))
    }

    pub fn first_in(text: &str) -> Option<Self> {
        text.chars().find_map(Self::new)
    }

    /// The end of an error about `text`, which is empty unless `text` has such a character.
    pub fn note_on(text: &str) -> String {
        Self::first_in(text).map(|space| format!("; it has {space}")).unwrap_or_default()
    }
}

/// The text as it looks on a screen.
pub fn as_it_looks(text: &str) -> String {
    text.replace(has_no_width, "").replace(|c| OddSpace::new(c).is_some(), " ")
}

fn has_no_width(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}')
}

impl fmt::Display for OddSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.0 {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => "a non-breaking space",
            c if has_no_width(c) => "an invisible character",
            _ => "an unusual space",
        };
        write!(f, "{name} (U+{:04X})", u32::from(self.0))
    }
}
