//! Keeps out other sites in the same browser, and other users of the machine.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{ALLOW, HOST, ORIGIN, WWW_AUTHENTICATE},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use reeve_http::{Connection, bearer_token};
use subtle::ConstantTimeEq;

/// The page runs only its own files, talks only to this server, can't be framed, and can't turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) struct Guard {
    port: u16,
    token: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("this server answers only to 127.0.0.1 and localhost, at its own port")]
    Host,
    #[error("this server answers only its own page")]
    Origin,
    #[error("this server only reads, so it takes only GET")]
    Method,
    #[error("this needs the token; open the URL that `reeve ui` printed")]
    Token,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{self}\n");
        match self {
            Self::Host | Self::Origin => (StatusCode::FORBIDDEN, text).into_response(),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET")], text).into_response(),
            Self::Token => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text).into_response(),
        }
    }
}

impl Guard {
    pub(crate) fn new(port: u16) -> Result<Self, getrandom::Error> {
        let mut token = [0; 32];
        getrandom::fill(&mut token)?;
        Ok(Self { port, token: hex::encode(token) })
    }

    /// A browser sends the fragment to no server. A cookie would go to every other port of this host.
    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
        // Any site can point its own name at loopback, and a browser then takes this server for that site.
        let hosts = Vec::from_iter(headers.get_all(HOST).iter().map(|host| host.to_str().unwrap_or_default()));
        let [host] = hosts[..] else { return Err(Refusal::Host) };
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !["127.0.0.1", "localhost"].contains(&name) || port != self.port.to_string() {
            return Err(Refusal::Host);
        }
        if headers.get_all(ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
            return Err(Refusal::Origin);
        }
        if method == Method::GET { Ok(()) } else { Err(Refusal::Method) }
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        // A browser sends no Origin for an image or a script. To it, another port of this host is `same-site`.
        if headers.get_all("sec-fetch-site").iter().any(|site| site != "same-origin" && site != "none") {
            return Err(Refusal::Origin);
        }
        let token = bearer_token(headers).unwrap_or_default();
        if token.as_bytes().ct_eq(self.token.as_bytes()).into() { Ok(()) } else { Err(Refusal::Token) }
    }
}

/// For every request. A link on another site may open the page, which is of no use without the token.
pub(crate) async fn check_request(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.admit(request.method(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// For the requests that get data.
pub(crate) async fn check_token(
    State(guard): State<Arc<Guard>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    guard.authenticate(request.headers())?;
    // From now on, no flood of strangers' connections can close it.
    connection.belongs_to("the page");
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_a_get_for_this_host_from_its_own_page_is_admitted() {
        let (guard, own) = (Guard::new(7000).unwrap(), ("host", "127.0.0.1:7000"));
        for (given, expected) in [
            (&[own][..], Ok(())),
            (&[own, ("origin", "http://127.0.0.1:7000")], Ok(())),
            (&[("host", "localhost:7000"), ("origin", "http://localhost:7000")], Ok(())),
            (&[], Err(Refusal::Host)),
            (&[own, own], Err(Refusal::Host)),
            (&[("host", "127.0.0.1")], Err(Refusal::Host)),
            (&[("host", "127.0.0.1:7001")], Err(Refusal::Host)),
            (&[("host", "site.example:7000")], Err(Refusal::Host)),
            (&[("host", "localhost.site.example:7000")], Err(Refusal::Host)),
            (&[own, ("origin", "null")], Err(Refusal::Origin)),
            (&[own, ("origin", "http://127.0.0.1:7001")], Err(Refusal::Origin)),
            (&[own, ("origin", "https://site.example")], Err(Refusal::Origin)),
        ] {
            assert_eq!(guard.admit(&Method::GET, &headers(given)), expected, "{given:?}");
        }
        for method in [Method::POST, Method::PUT, Method::DELETE, Method::OPTIONS, Method::HEAD] {
            assert_eq!(guard.admit(&method, &headers(&[own])), Err(Refusal::Method));
        }
        assert_eq!(Guard::new(80).unwrap().admit(&Method::GET, &headers(&[("host", "127.0.0.1")])), Ok(()));
    }

    #[test]
    fn data_needs_this_runs_whole_token_and_goes_to_no_other_site() {
        let (guard, other) = (Guard::new(7000).unwrap(), Guard::new(7000).unwrap());
        let (bearer, others) = (format!("Bearer {}", guard.token), format!("Bearer {}", other.token));
        let own = ("authorization", &*bearer);
        for (given, expected) in [
            (&[own][..], Ok(())),
            (&[own, ("sec-fetch-site", "same-origin")], Ok(())),
            (&[own, ("sec-fetch-site", "same-site")], Err(Refusal::Origin)),
            (&[own, ("sec-fetch-site", "cross-site")], Err(Refusal::Origin)),
            (&[], Err(Refusal::Token)),
            (&[("authorization", "Bearer ")], Err(Refusal::Token)),
            (&[("authorization", &bearer[..bearer.len() - 1])], Err(Refusal::Token)),
            (&[("authorization", &others)], Err(Refusal::Token)),
            (&[("cookie", &guard.token)], Err(Refusal::Token)),
        ] {
            assert_eq!(guard.authenticate(&headers(given)), expected, "{given:?}");
        }
    }
}
