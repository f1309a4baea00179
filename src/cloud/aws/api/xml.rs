//! AWS's XML, ahead of the SDK, which takes the part of a document that has arrived for the whole.

use xmlparser::{ElementEnd, Token, Tokenizer};

use crate::cloud::{
    CloudError,
    http::{fields::Fields, reply},
};

/// Far deeper than any of AWS's documents.
const MOST_DEPTH: usize = 64;

/// Each is off unless it says that it is on, so an odd value need not spoil its group.
const SWITCHES: [&str; 3] = ["ProtectedFromScaleIn", "NewInstancesProtectedFromScaleIn", "ZonalShiftEnabled"];

enum Event<'a> {
    Opened(&'a str),
    /// An element's name, and all of its text from `<` to `>`.
    Closed(&'a str, &'a str),
}

/// Fails unless `xml` is one element in which all that opens also closes. `visit` is told each element's depth, from 0.
fn walk<'a>(xml: &'a str, mut visit: impl FnMut(usize, Event<'a>)) -> Result<(), CloudError> {
    let broken = || reply::unexpected("a complete XML document");
    let (mut open, mut has_ended) = (Vec::new(), false);
    for token in Tokenizer::from(xml.trim_start()) {
        match token.map_err(|_| broken())? {
            Token::ElementStart { .. } if open.len() == MOST_DEPTH => return Err(broken()),
            Token::ElementStart { local, span, .. } => {
                visit(open.len(), Event::Opened(local.as_str()));
                open.push((local.as_str(), span.start()));
            }
            Token::ElementEnd { end: end @ (ElementEnd::Close(..) | ElementEnd::Empty), span } => {
                let (name, start) = open.pop().ok_or_else(broken)?;
                if matches!(end, ElementEnd::Close(_, closed) if closed != name) {
                    return Err(broken());
                }
                visit(open.len(), Event::Closed(name, xml.trim_start().get(start..span.end()).ok_or_else(broken)?));
                has_ended = open.is_empty();
            }
            _ => {}
        }
    }
    has_ended.then_some(()).ok_or_else(broken)
}

/// The complete document whose root is `root`, with nothing in it but the fields that we use.
pub fn only(xml: &str, root: &str, used: Fields) -> Result<String, CloudError> {
    let result = root.replace("Response", "Result");
    // What is used of each open element. `None` inside one that is dropped, or that will be copied whole.
    let (mut kept, mut open) = (String::new(), Vec::<Option<Fields>>::new());
    walk(xml, |depth, event| match event {
        Event::Opened(name) => {
            let parts = match open.last() {
                None => Some(used).filter(|_| name == root),
                Some(parent) => parent.filter(|parent| !parent.is_whole()).and_then(|parent| {
                    let is_wrapper = matches!(name, "member" | "item") || (depth == 1 && name == result);
                    if is_wrapper { Some(parent) } else { parent.get(name) }
                }),
            };
            if parts.is_some_and(|parts| !parts.is_whole()) {
                kept.extend(["<", name, ">"]);
            }
            open.push(parts);
        }
        Event::Closed(name, element) => match open.pop().flatten() {
            Some(_) if SWITCHES.contains(&name) && !element.contains(">true<") => {}
            Some(parts) if parts.is_whole() => kept.push_str(element),
            Some(_) => kept.extend(["</", name, ">"]),
            None => {}
        },
    })?;
    if kept.is_empty() { Err(reply::unexpected(&format!("a {root}"))) } else { Ok(kept) }
}

/// The elements of this name that lie `depth` below the root.
pub fn elements<'a>(xml: &'a str, depth: usize, name: &str) -> Result<Vec<&'a str>, CloudError> {
    let mut found = Vec::new();
    walk(xml, |at, event| match event {
        Event::Closed(closed, element) if at == depth && closed == name => found.push(element),
        _ => {}
    })?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{cloud::http::fields::fields, testing::seeded};

    const USED: Fields = fields!(Groups { Name, Zones });
    const DOCUMENT: &str = "<?xml version=\"1.0\"?>\n<ListResponse xmlns=\"x\"> <ListResult><Groups>\
        <member><Name>a&amp;b</Name><Pool><Name>c</Name></Pool><Zones><member>z</member></Zones></member><member/>\
        </Groups></ListResult><ResponseMetadata/></ListResponse>";

    #[test]
    fn only_the_fields_that_are_used_are_kept() {
        let first = "<member><Name>a&amp;b</Name><Zones><member>z</member></Zones></member>";
        let kept = only(DOCUMENT, "ListResponse", USED).unwrap();
        assert_eq!(elements(&kept, 3, "member").unwrap(), [first, "<member></member>"]);
    }

    #[test]
    fn anything_but_one_whole_document_of_the_right_kind_is_refused() {
        let twice = "<ListResponse/><ListResponse/>";
        for xml in ["", "{}", "<html></html>", "<GetResponse/>", "<ListResponse><a></b></ListResponse>", twice] {
            assert!(only(xml, "ListResponse", USED).is_err(), "{xml}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_document_that_is_cut_anywhere_is_refused(end in 0..DOCUMENT.len()) {
            prop_assert!(only(&DOCUMENT[..end], "ListResponse", USED).is_err());
        }

        #[test]
        fn what_is_kept_of_a_damaged_document_is_whole(at in 0..DOCUMENT.len(), lost in 0..40_usize, noise in "[<>/&a é]{0,3}") {
            let damaged = [&DOCUMENT[..at], &noise, DOCUMENT.get(at + lost..).unwrap_or_default()].concat();
            if let Ok(kept) = only(&damaged, "ListResponse", USED) {
                prop_assert_eq!(only(&kept, "ListResponse", USED), Ok(kept));
            }
        }
    }
}
