//! URLs, as Go's `net/url` reads them. The `url` crate follows browsers instead: it lowers the host's case, drops a
//! default port and resolves `..`, and each of those could change a verdict.

use std::{
    collections::{BTreeMap, HashMap},
    net::Ipv6Addr,
};

use cel::{
    ExecutionError,
    common::{
        types::{CelBool, CelMap, CelMapKey, CelString, Kind, Type},
        value::CowVal,
    },
};

use super::{Opaque, OpaqueType, string_format::quoted};
use crate::language::{Arguments, Declarations, Returned, failure, returns, strings};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Url {
    scheme: String,
    /// What follows the scheme if it is no path, as in `mailto:a@b`.
    opaque: String,
    user: String,
    host: String,
    escaped_path: String,
    /// None if there is no question mark.
    query: Option<String>,
    fragment: String,
}

impl OpaqueType for Url {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.URL");
}

pub(super) fn declare(declarations: &mut Declarations) {
    let mut function = |signature: &str, implementation| {
        declarations.function(&signature.replace("Self", Url::TYPE.name()), implementation);
    };
    function("url(string) -> Self", |it| {
        let invalid = |why| failure(format_args!("URL parse error during conversion from string: {why}"));
        returns::<Opaque<Url>>(Url::parse(it.text(0)?).map_err(invalid)?)
    });
    function("isURL(string) -> bool", |it| returns::<CelBool>(Url::check(it.text(0)?).is_ok()));
    function("Self::getScheme() -> string", |it| returns::<CelString>(receiver(&it)?.scheme.clone()));
    function("Self::getHost() -> string", |it| returns::<CelString>(receiver(&it)?.host.clone()));
    function("Self::getHostname() -> string", |it| returns::<CelString>(receiver(&it)?.host_and_port().0.to_owned()));
    function("Self::getPort() -> string", |it| returns::<CelString>(receiver(&it)?.host_and_port().1.to_owned()));
    function("Self::getEscapedPath() -> string", |it| returns::<CelString>(receiver(&it)?.escaped_path.clone()));
    function("Self::getQuery() -> map<string, list<string>>", query);
}

fn receiver<'a>(arguments: &'a Vec<CowVal>) -> Result<&'a Url, ExecutionError> {
    Ok(&arguments.at::<Opaque<Url>>(0)?.0)
}

/// Pairs that are malformed are left out.
fn query<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let decode = |text: &str| unescape(&text.replace('+', " ")).map(|it| String::from_utf8_lossy(&it).into_owned());
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in receiver(&arguments)?
        .query
        .as_deref()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains(';'))
    {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let (Ok(key), Ok(value)) = (decode(key), decode(value)) {
            values.entry(key).or_default().push(value);
        }
    }
    let entries = values.into_iter().map(|(key, values)| (CelMapKey::from(key), strings(values)));
    returns::<CelMap>(HashMap::from_iter(entries))
}

impl Url {
    /// Whether it is an absolute URL or an absolute path, as the target of a request must be.
    pub(super) fn check(text: &str) -> Result<(), String> {
        Self::read(text, true).map(drop).map_err(|why| format!("parse {}: {why}", quoted(text)))
    }

    fn parse(text: &str) -> Result<Self, String> {
        Self::check(text)?;
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = unescape(fragment).and_then(|_| Self::read(before, false));
        Ok(Self { fragment: fragment.into(), ..url.map_err(|why| format!("parse {}: {why}", quoted(text)))? })
    }

    fn read(text: &str, is_target: bool) -> Result<Self, String> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".into());
        }
        match text {
            "" => return Err("empty url".into()),
            "*" => return Ok(Self { escaped_path: text.into(), ..Self::default() }),
            _ if text.starts_with(':') => return Err("missing protocol scheme".into()),
            _ => {}
        }
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query.into())));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query, ..Self::default() };
        if !path.starts_with('/') {
            let is_absolute = !scheme.is_empty();
            return is_absolute.then(|| Self { opaque: path.into(), ..url }).ok_or("invalid URI for request".into());
        }
        let may_have_host = !scheme.is_empty() || (!is_target && !path.starts_with("///"));
        if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_host) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            url.host = read_host(host)?;
            if !user.bytes().all(|byte| is_one_of(byte, "-._:~!$&'()*+,;=%@")) {
                return Err("net/url: invalid userinfo".into());
            }
            unescape(user)?;
            url.user = user.into();
        }
        url.escaped_path = escape_path(path)?;
        Ok(url)
    }

    fn host_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| is_port(port));
        let (host, port) = split.unwrap_or((&self.host, ""));
        (host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
    }
}

fn is_one_of(byte: u8, punctuation: &str) -> bool {
    byte.is_ascii_alphanumeric() || punctuation.as_bytes().contains(&byte)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphabetic()) && text.bytes().all(|byte| is_one_of(byte, "+-."))
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn read_host(host: &str) -> Result<String, String> {
    let (name, after) = match host.strip_prefix('[') {
        Some(rest) => {
            let (inner, after) = rest.rsplit_once(']').ok_or("missing ']' in host")?;
            let address = inner.split_once("%25").map_or(inner, |(address, _zone)| address);
            address.parse::<Ipv6Addr>().map_err(|_| "invalid IP-literal")?;
            (inner, after)
        }
        None if host.contains('[') => return Err("invalid IP-literal".into()),
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    if !after.is_empty() && !after.strip_prefix(':').is_some_and(is_port) {
        return Err(format!("invalid port {} after host", quoted(after)));
    }
    if let Some(byte) = name.bytes().find(|byte| byte.is_ascii() && !is_one_of(*byte, "-._~!$&'()*+,;=:[]<>\"%")) {
        return Err(format!("invalid character {} in host name", quoted(&char::from(byte).to_string())));
    }
    // Of ASCII, only the percent sign may be escaped.
    if name.split('%').skip(1).any(|code| code.starts_with(|it| ('0'..'8').contains(&it)) && !code.starts_with("25")) {
        return Err("invalid URL escape in host name".into());
    }
    Ok(String::from_utf8_lossy(&unescape(host)?).into_owned())
}

/// A path that is already escaped stays as it was written.
fn escape_path(path: &str) -> Result<String, String> {
    let bytes = unescape(path)?;
    if path.bytes().all(|byte| is_one_of(byte, "-._~$&+,/:;=@!'()*[]%")) {
        return Ok(path.into());
    }
    let escape = |byte| if is_one_of(byte, "-._~$&+,/:;=@") { char::from(byte).into() } else { format!("%{byte:02X}") };
    Ok(bytes.into_iter().map(escape).collect())
}

fn unescape(text: &str) -> Result<Vec<u8>, String> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let digits = part.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        bytes.push(digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()).ok_or("invalid URL escape")?);
        bytes.extend(part[2..].bytes());
    }
    Ok(bytes)
}
