//! Who is calling. A token counts only while the user that it was made for exists.

pub(crate) mod tokens;

use std::sync::Arc;

use axum::http::HeaderMap;
use reeve_contract::Kind;
use reeve_core::{Collection, Name, Object, Table};
use reeve_engine::Engine;
use serde_json::json;
use tokio::sync::{OnceCell, watch};

use self::tokens::{Access, TokenError, Tokens};
use crate::{
    protocol::Problem,
    store::{Path, Record, Store, USERS},
};

const KEY_NOTE: &str = "token-key";

pub(crate) struct Authenticator {
    store: Arc<Store>,
    /// If there is none, a secret is made and kept in etcd.
    given_secret: Option<String>,
    tokens: OnceCell<Tokens>,
    /// Saves a read of etcd on each request.
    users: watch::Receiver<Table>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub name: String,
    /// See [`Record::stamp`].
    pub stamp: String,
    /// The revision of the user's record.
    pub revision: u64,
    expiry: u64,
}

impl Caller {
    pub(crate) fn new(user: &Record, expiry: u64) -> Self {
        Self { name: user.path.name().to_owned(), stamp: user.stamp(), revision: user.revision, expiry }
    }
}

impl Authenticator {
    pub(crate) fn new(engine: &Engine, store: Arc<Store>, given_secret: Option<String>) -> Self {
        let users = Collection::of(Kind::api("User"));
        Self { store, given_secret, tokens: OnceCell::new(), users: engine.subscribe(&users) }
    }

    pub(crate) async fn load_key(&self) -> Result<(), Problem> {
        let load = || async {
            match &self.given_secret {
                Some(secret) => Tokens::new(secret),
                None => Tokens::new(&self.shared_secret().await?),
            }
        };
        self.tokens.get_or_try_init(load).await.map(drop)
    }

    pub(crate) fn tokens(&self) -> Result<&Tokens, Problem> {
        self.tokens.get().ok_or_else(|| Problem::unavailable("the token key has yet to be read from etcd"))
    }

    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, Problem> {
        let token = reeve_http::bearer_token(headers).ok_or_else(|| Problem::unknown_caller("Not authenticated"))?;
        let refused = |why| Problem::unknown_caller(format!("Could not validate credentials: the token {why}"));
        let Access { sub, exp, stamp } = self.tokens()?.read(token).map_err(refused)?;
        let known = self.watched(&sub).map(|user| (user.meta().uid, user.revision()));
        if let Some((stamp, revision)) = known.filter(|(known, _)| Some(known) == stamp.as_ref()) {
            return Ok(Caller { name: sub, stamp, revision, expiry: exp });
        }
        self.find(&sub, stamp.as_deref(), exp).await?.ok_or_else(|| refused(TokenError::Revoked))
    }

    /// Asks etcd whether the name still has the owner that a token was made for.
    pub(crate) async fn find(&self, name: &str, stamp: Option<&str>, expiry: u64) -> Result<Option<Caller>, Problem> {
        let Ok(path) = Path::new(USERS, None, name) else { return Ok(None) };
        let Some(record) = self.store.get(&path).await? else { return Ok(None) };
        let caller = Caller::new(&record, expiry);
        let is_same = match stamp {
            Some(stamp) => stamp == caller.stamp,
            None => self.store.note(&stamped_note(name)).await?.is_none(),
        };
        Ok(is_same.then_some(caller))
    }

    /// Checks that the caller's token would still be accepted.
    pub(crate) async fn confirm(&self, caller: &Caller) -> Result<(), Problem> {
        let is_unchanged = self.watched(&caller.name).is_some_and(|user| user.revision() == caller.revision);
        let is_there = is_unchanged || self.find(&caller.name, Some(&caller.stamp), caller.expiry).await?.is_some();
        if is_there && !tokens::has_passed(caller.expiry) {
            return Ok(());
        }
        Err(Problem::unknown_caller("the token has expired or was revoked, or its user was deleted"))
    }

    /// The user as the watch last showed it, unless the watch is behind.
    fn watched(&self, name: &str) -> Option<Object> {
        let (latest, users) = (self.store.latest(), self.users.borrow());
        let is_current = latest.lost.is_none() && users.position() >= latest.position(USERS);
        users.get(&Name::new("", name)).filter(|_| is_current).cloned()
    }

    /// When replicas start together, one of them makes the secret, and the others find it on their next try.
    async fn shared_secret(&self) -> Result<String, Problem> {
        if let Some(note) = self.store.note(KEY_NOTE).await? {
            return Ok(note["secret"].as_str().unwrap_or_default().to_owned());
        }
        let secret = tokens::random_hex::<64>()?;
        let transaction = self.store.transaction().expect_no_note(KEY_NOTE);
        transaction.put_note(KEY_NOTE, json!({"secret": secret})).commit().await?;
        Ok(secret)
    }
}

/// This note says that Reeve has given the name a new owner, password or salt, so a token with no stamp is out of date.
pub(crate) fn stamped_note(name: &str) -> String {
    format!("stamped/{name}")
}
