//! The rules that a setting's type does not enforce.

use std::time::Duration;

use reeve_object_api::LONGEST_LIFETIME;

use super::{Settings, SettingsError};

impl Settings {
    pub(super) fn check(&self) -> Result<(), SettingsError> {
        let is_name =
            |name: &str| (1..=63).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let rule = "is not a name of up to 63 letters, digits and hyphens";
        if !is_name(self.installation()) {
            return Err(SettingsError::invalid("installation", format!("{:?} {rule}", self.installation())));
        }
        if let Some(name) = self.lease_namespace.as_ref().filter(|name| !is_name(name)) {
            return Err(SettingsError::invalid("leaseNamespace", format!("{name:?} {rule}")));
        }
        if !is_name(self.key_namespace()) {
            return Err(SettingsError::invalid("keyNamespace", format!("{:?} {rule}", self.key_namespace())));
        }
        if let Some(name) = self.network_namespaces().into_iter().flatten().find(|name| !is_name(name)) {
            return Err(SettingsError::invalid("networkNamespaces", format!("{name:?} {rule}")));
        }
        if !(Duration::from_secs(3)..=Duration::from_hours(1)).contains(&self.lease_duration()) {
            return Err(SettingsError::invalid("leaseDuration", "it must be from 3s to 1h"));
        }
        let is_key =
            |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        if self.tenant_label.as_deref().is_some_and(|key| !is_key(key)) {
            return Err(SettingsError::invalid("tenantLabel", "expected a label's key, such as example.com/team"));
        }
        if self.shutdown_delay > Some(Duration::from_hours(1)) {
            return Err(SettingsError::invalid("shutdownDelay", "it must be at most 1h"));
        }
        let compile = self.compile_limits();
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&compile.time) {
            return Err(SettingsError::invalid("maxCompileTime", "it must be from 1s to 24h"));
        }
        if compile.memory.0 < 16 << 20 {
            return Err(SettingsError::invalid("maxCompileMemory", "it must be at least 16MiB"));
        }
        if let Some(name) = self.sources.keys().find(|name| !is_name(name)) {
            return Err(SettingsError::invalid("sources", format!("{name:?} {rule}")));
        }
        if let Some(name) =
            self.sources.keys().find(|name| ["kubernetes", "etcd", "files", "api"].contains(&name.as_str()))
        {
            return Err(SettingsError::invalid(
                format!("sources.{name}"),
                "that name is for the source of `kubeconfig`, `etcd`, `policies` or `apiListen`",
            ));
        }
        if self.sources.contains_key(reeve_contract::OPENED) {
            return Err(SettingsError::invalid("sources.opened", "that name is for the sources that plugins open"));
        }
        for (key, time) in [
            ("staleAfter", self.stale_after),
            ("requestTimeout", self.request_timeout),
            ("registryTimeout", self.registry_timeout),
        ] {
            if time.is_some_and(|time| time.is_zero() || time > Duration::from_hours(24)) {
                return Err(SettingsError::invalid(key, "it must be above 0, and at most 24h"));
            }
        }
        for (key, time) in [
            ("tokenLifetime", self.token_lifetime),
            ("inviteLifetime", self.invite_lifetime),
            ("apiHistory", self.api_history),
        ] {
            if time.is_some_and(|time| time < Duration::from_secs(1) || time > LONGEST_LIFETIME) {
                return Err(SettingsError::invalid(key, "it must be from 1s to 100y"));
            }
        }
        if self.api_history.is_some() && self.api_compact == Some(false) {
            return Err(SettingsError::invalid("apiHistory", "it has no effect while apiCompact is false"));
        }
        let root = self.api_root();
        let overlaps = |other: &&str| root.starts_with(other) || other.starts_with(&root);
        if let Some(other) =
            [self.etcd_root(), "/registry/"].into_iter().filter(|_| self.api_listen.is_some()).find(overlaps)
        {
            return Err(SettingsError::invalid("apiRoot", format!("{root:?} overlaps {other:?}")));
        }
        match self.secret_fields.iter().flat_map(|marks| &marks.paths).find(|path| !path.starts_with('/')) {
            Some(path) => Err(SettingsError::invalid(
                "secretFields",
                format!("{path:?} is not a JSON pointer, such as /spec/password"),
            )),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_opens() {
        let stored = include_bytes!("../../../../tests/released/1/reeve.yaml");
        let settings: Settings = reeve_formats::settings("reeve.yaml", stored).unwrap();
        settings.check().unwrap();
        assert_eq!((settings.installation(), settings.sources.len()), ("blue", 3));
    }
}
