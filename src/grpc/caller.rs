//! Who is at the other end of a connection, and whether they may change anything.

use std::{net::SocketAddr, path::Path, sync::Arc};

use rustls::pki_types::CertificateDer;
use tokio::net::UnixStream;
use tonic::{Request, Status};
use x509_parser::extensions::GeneralName;

use crate::{cloud::plain_text, fleet::Requester, net::Address};

/// The names from `--writer`. With none, everyone may write.
#[derive(Clone, Default)]
pub struct Writers(pub Vec<String>);

pub struct Caller {
    /// For events and the log.
    pub name: String,
    pub requester: Requester,
    /// How to let it write, if it may not.
    remedy: Option<String>,
}

impl Writers {
    pub(super) fn over_tcp(&self, peer: SocketAddr, certificate: Option<&CertificateDer<'_>>) -> Caller {
        let names = certificate.map(names_in).unwrap_or_default();
        let is_writer = self.0.iter().any(|writer| names.iter().any(|name| name.is(writer)));
        let mut texts: Vec<_> = names.iter().map(|name| name.text.as_str()).collect();
        texts.dedup();
        let name = texts.first().map_or_else(|| peer.to_string(), |name| format!("{name} at {peer}"));
        let remedy = match certificate {
            Some(_) => format!("none of its certificate's names, {texts:?}, is under --writer"),
            None => format!("only {} may write (see --writer)", self.0.join(" and ")),
        };
        self.caller(&name, is_writer, &remedy)
    }

    pub(super) fn over_socket(&self, path: &Path, stream: &UnixStream) -> Caller {
        let is_named = |writer: &String| Address::socket_path(writer) == Some(path);
        let (socket, user) = (format!("unix:{}", path.display()), stream.peer_cred().ok().map(|peer| peer.uid()));
        let name = user.map_or_else(|| socket.clone(), |user| format!("user {user} at {socket}"));
        self.caller(
            &name,
            self.0.iter().any(is_named),
            &format!("it has no certificate, and {socket} is not under --writer"),
        )
    }

    fn caller(&self, name: &str, is_named: bool, remedy: &str) -> Caller {
        let remedy = (!is_named && !self.0.is_empty()).then(|| plain_text(remedy));
        Caller { name: plain_text(name), requester: Requester::default(), remedy }
    }
}

impl Caller {
    pub(super) fn of<T>(request: &Request<T>) -> Result<Arc<Self>, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the connection has no caller"))
    }

    pub(super) fn is_writer(&self) -> bool {
        self.remedy.is_none()
    }

    pub(super) fn check_writer(&self) -> Result<(), Status> {
        let Some(remedy) = &self.remedy else { return Ok(()) };
        Err(Status::permission_denied(format!("{} may only read: {remedy}", self.name)))
    }
}

struct Name {
    text: String,
    is_host: bool,
}

impl Name {
    fn is(&self, wanted: &str) -> bool {
        self.text == wanted || (self.is_host && self.text.eq_ignore_ascii_case(wanted))
    }
}

/// Its common names, and then its DNS names, URIs and e-mail addresses.
fn names_in(certificate: &CertificateDer<'_>) -> Vec<Name> {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(certificate) else { return Vec::new() };
    let common = certificate.subject().iter_common_name().filter_map(|name| Some((name.as_str().ok()?, false)));
    let others = certificate.subject_alternative_name().ok().flatten();
    let others = others.iter().flat_map(|extension| &extension.value.general_names).filter_map(|name| match name {
        GeneralName::DNSName(name) => Some((*name, true)),
        GeneralName::URI(name) | GeneralName::RFC822Name(name) => Some((*name, false)),
        _ => None,
    });
    common.chain(others).map(|(text, is_host)| Name { text: text.to_owned(), is_host }).collect()
}
