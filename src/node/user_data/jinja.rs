//! cloud-init fills in a Jinja template before it reads what is inside.

use super::found::Piece;
use crate::node::shell::COMPUTED;

/// What follows the line that marks a template, if there is one.
pub fn body(text: &str) -> Option<&str> {
    let (first, rest) = text.split_once('\n')?;
    first.replace(' ', "").eq_ignore_ascii_case("##template:jinja").then_some(rest)
}

/// Each expression is known only at boot. A statement may leave out or repeat any part.
pub fn without_expressions(template: &str) -> Piece {
    let mut parts = template.split("{{");
    let first = parts.next();
    let others = parts.flat_map(|part| [COMPUTED, part.split_once("}}").map_or(part, |(_, after)| after)]);
    let text: String = first.into_iter().chain(others).collect();
    if text.contains("{%") { Piece::Doubtful(text.into_bytes()) } else { Piece::Any(text.into_bytes()) }
}
