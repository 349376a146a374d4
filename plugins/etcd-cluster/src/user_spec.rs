//! An EtcdUser's spec, checked and with its defaults.

use crate::{
    fault::Fault,
    resource::{Fields, Resource},
    root::ROOT,
};

/// Where the host records who owns each user.
const RESERVED: &str = "/reeve/";

pub(crate) struct UserSpec<'a> {
    pub cluster: &'a str,
    pub username: &'a str,
    /// It ends in a slash, so that `a` does not open `ab/`.
    pub prefix: String,
    pub access: &'a str,
    pub adopt: bool,
}

impl<'a> UserSpec<'a> {
    pub(crate) fn parse(user: &'a Resource) -> Result<Self, Fault> {
        let spec = user.spec();
        let username = spec.text("username")?.unwrap_or(&user.metadata.name);
        if username == ROOT {
            return Err(Fields::wrong("username", "`root` is the cluster's own user"));
        }
        let stem = spec.required("prefix")?.trim_end_matches('/');
        let prefix = format!("{stem}/");
        if stem.is_empty() {
            return Err(Fields::wrong("prefix", "it is empty but for slashes"));
        }
        if prefix.starts_with(RESERVED) {
            return Err(Fields::wrong("prefix", &format!("the keys under {RESERVED} are Reeve's own")));
        }
        let access = spec.text("access")?.unwrap_or("readwrite");
        if !["readwrite", "read"].contains(&access) {
            return Err(Fields::wrong("access", "it must be `readwrite` or `read`"));
        }
        Ok(Self { cluster: spec.required("clusterRef.name")?, username, prefix, access, adopt: spec.flag("adopt")? })
    }
}

pub(crate) fn role_of(username: &str) -> String {
    format!("{username}_role")
}
