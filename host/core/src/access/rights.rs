//! What one version of a plugin both asked for and was granted, and the watches that this needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_contract::{Access, Description, Detail, Extended, Kind, Metric, ObjectRef, ReadError, Right};

use super::{
    DecisionRights, Grant, Rule, SecretFields, decisions,
    extension::Base,
    grant::{covers, is_wildcard},
    narrowing::{self, Narrowing},
    scope::Scope,
    secret_fields::SecretField,
    serves,
};
use crate::{Collection, InvalidAnswer, Name, metrics};

/// Each kind costs a watch, which the API server pays for too.
pub(super) const MAX_KINDS: usize = 256;

/// A collection's position in [`Rights::collections`].
pub(crate) type TableId = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Rights {
    pub(super) kinds: Vec<KindRights>,
    /// Each collection, with the position of its kind.
    pub(super) tables: Vec<(Collection, usize)>,
    pub(super) decisions: DecisionRights,
    pub(crate) metrics: Vec<Metric>,
    /// None unless the plugin has the hook `extend`.
    pub(super) base: Option<Arc<Base>>,
    /// What that hook has asked for, and the grant lacks.
    pub(super) ungranted: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KindRights {
    pub kind: Kind,
    pub access: Access,
    asked: Scope,
    pub narrowing: Narrowing,
    pub(super) granted: BTreeMap<Right, Vec<Scope>>,
    pub(super) secret_fields: Vec<SecretField>,
    /// Only the extension has it watched.
    pub is_added: bool,
    /// For a wildcard, the granted kinds that it overlaps. Each may be a wildcard too.
    overlaps: Vec<(Kind, Scope)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RightsError {
    #[error("its description is wrong: {0}")]
    Description(String),
    /// Holds what would have to be added to the grant.
    #[error("it needs a grant to {}", .0.phrases().collect::<Vec<_>>().join("; "))]
    Missing(Box<Grant>),
}

/// A read or an action for which the plugin lacks the right.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotGranted {
    #[error("the plugin's description does not ask to {0} {1}")]
    Undeclared(Right, Kind),
    #[error("the plugin needs a grant to {0} {1}")]
    Lacking(Right, Kind),
    #[error("the plugin is not granted `{0}` on {1}")]
    OutOfScope(Right, Box<ObjectRef>),
}

impl From<NotGranted> for ReadError {
    fn from(error: NotGranted) -> Self {
        Self::Denied(error.to_string())
    }
}

impl From<NotGranted> for InvalidAnswer {
    fn from(error: NotGranted) -> Self {
        Self(error.to_string())
    }
}

impl Rights {
    /// The grant must have passed [`Grant::check`].
    pub fn new(description: &Description, grant: &Grant) -> Result<Self, RightsError> {
        check(description)?;
        decisions::check(description)?;
        serves::check(description)?;
        metrics::check(&description.metrics).map_err(RightsError::Description)?;
        let is_extensible = description.extends.contains(&Extended::Objects);
        let kinds =
            Vec::from_iter(description.objects.iter().map(|access| KindRights::new(access, grant, is_extensible)));
        let crds = description.crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).map(str::to_owned);
        let decisions = DecisionRights::new(description, grant);
        let ordered = description.orders.iter().map(|orders| orders.source.clone());
        let served = serves::needs(decisions.serves()).into_iter().map(str::to_owned);
        let missing = Grant {
            objects: kinds.iter().filter_map(KindRights::missing).collect(),
            crds: crds.filter(|name| !grant.allows_crd(name)).collect(),
            allow: decisions.allowing().filter(|domain| !grant.allow.contains(domain)).cloned().collect(),
            order: ordered.filter(|source| !grant.order.contains(source)).collect(),
            serve: served.filter(|served| !grant.serve.contains(served)).collect(),
            domains: None,
        };
        if !missing.is_empty() {
            return Err(RightsError::Missing(Box::new(missing)));
        }
        let tables = kinds.iter().enumerate();
        let tables = tables.flat_map(|(at, kind)| kind.collections().into_iter().map(move |one| (one, at))).collect();
        let metrics = description.metrics.clone();
        let base = Base::new(description, grant, &decisions);
        Ok(Self { kinds, tables, decisions, metrics, base, ungranted: Vec::new() }
            .with_secret_fields(&SecretFields::default()))
    }

    /// The fields that this plugin marks as secret, wherever it may reveal them.
    pub fn marked_fields(&self) -> SecretFields {
        let marks = self.kinds.iter().flat_map(|rights| {
            let scopes = rights.granted.get(&Right::Reveal).cloned().unwrap_or_default();
            let field = move |path: &String| SecretField { path: path.clone(), scopes: scopes.clone() };
            rights.access.secret_fields.iter().map(field).map(|field| (rights.kind.clone(), field))
        });
        SecretFields::from_marks(marks)
    }

    /// The same rights, under the marks of the operator and the other plugins as well as its own.
    #[must_use]
    pub fn with_secret_fields(mut self, others: &SecretFields) -> Self {
        let mut fields = self.marked_fields();
        fields.merge(others);
        for rights in &mut self.kinds {
            rights.secret_fields = fields.of(&rights.kind);
        }
        if let Some(base) = self.base.as_mut().filter(|base| base.extends_objects) {
            Arc::make_mut(base).secret_fields = fields;
        }
        self
    }

    /// Whether it reads, without `reveal`, a kind that needs a grant, and so may hold a field that
    /// another plugin marks as secret.
    pub fn depends_on_marks(&self) -> bool {
        !self.extensible().is_empty()
            || self.kinds.iter().any(|rights| {
                rights.granted.contains_key(&Right::Read)
                    && !rights.granted.contains_key(&Right::Reveal)
                    && Grant::default().scopes(&rights.kind, Right::Read).is_empty()
            })
    }

    /// Whether these rights include all of the older ones, which are for the same description.
    pub fn include(&self, older: &Self) -> bool {
        let includes = |(new, old): (&KindRights, &KindRights)| {
            let keeps = |(right, scopes): (&Right, &Vec<Scope>)| {
                scopes.iter().all(|scope| new.granted.get(right).is_some_and(|new| new.contains(scope)))
            };
            let keeps_overlaps = old.overlaps.iter().all(|overlap| new.overlaps.contains(overlap));
            new.secret_fields == old.secret_fields && old.granted.iter().all(keeps) && keeps_overlaps
        };
        let keeps_base = self.base.as_ref().zip(older.base.as_ref()).is_none_or(|(new, old)| new.includes(old));
        self.decisions == older.decisions && keeps_base && self.kinds.iter().zip(&older.kinds).all(includes)
    }

    /// A summary of what the plugin may do to which objects. It changes only when that does.
    pub fn reach(&self) -> impl serde::Serialize {
        let scopes = self.kinds.iter().flat_map(|rights| {
            let granted = rights.granted.iter().flat_map(|(right, scopes)| scopes.iter().map(move |one| (right, one)));
            granted.map(|(right, scope)| (rights.kind.to_string(), right, &scope.namespaces, &scope.prefixes))
        });
        let extensible = self.extensible().iter().flat_map(|rule| {
            let verbs = move |kind: Kind| {
                rule.verbs.iter().map(move |right| (kind.to_string(), right, &rule.namespaces, &rule.prefixes))
            };
            rule.kinds().flat_map(verbs)
        });
        scopes.chain(extensible).collect::<Vec<_>>()
    }

    pub fn decisions(&self) -> &DecisionRights {
        &self.decisions
    }

    pub(crate) fn may_allow(&self, domain: &str) -> bool {
        self.decisions.allowing().any(|allowed| allowed == domain)
    }

    pub fn may_mutate(&self, target: &ObjectRef) -> bool {
        self.kinds.iter().any(|rights| {
            if is_wildcard(&rights.kind) {
                let holds = |scope: &Scope| scope.holds(&target.kind, &Name::of(target));
                rights.scopes_for(&target.kind).any(holds) && holds(&rights.asked)
            } else {
                rights.kind == target.kind && rights.allows(Right::Mutate, &Name::of(target))
            }
        })
    }

    /// Whether it may mutate any object of the kind.
    pub(crate) fn check_mutation(&self, kind: &Kind) -> Result<(), NotGranted> {
        let by_wildcard = self.kinds.iter().any(|rights| rights.scopes_for(kind).next().is_some());
        if by_wildcard { Ok(()) } else { self.on(kind, Right::Mutate).map(drop) }
    }

    pub fn allow(&self, right: Right, target: &ObjectRef) -> bool {
        self.check(target, right).is_ok()
    }

    pub fn may_create(&self, target: &ObjectRef) -> bool {
        self.check(target, Right::Create).is_ok()
    }

    pub fn mutates_any(&self) -> bool {
        self.kinds.iter().any(|rights| rights.granted.contains_key(&Right::Mutate))
    }

    pub(crate) fn reveals_any(&self) -> bool {
        self.kinds.iter().any(|rights| rights.granted.contains_key(&Right::Reveal))
    }

    /// Each right on each kind, with the namespaces in which it is granted, unless it is in all.
    pub fn each(&self) -> impl Iterator<Item = (&Kind, Right, Option<Vec<&str>>)> {
        self.kinds.iter().flat_map(|KindRights { kind, granted, .. }| {
            granted.iter().map(move |(right, scopes)| {
                let lists: Option<Vec<_>> = scopes.iter().map(|scope| scope.namespaces.as_ref()).collect();
                (kind, *right, lists.map(|lists| lists.into_iter().flatten().map(String::as_str).collect()))
            })
        })
    }

    /// What must be watched for this plugin, but for those that [are retired](Rights::is_retired).
    pub fn collections(&self) -> impl ExactSizeIterator<Item = &Collection> {
        self.tables.iter().map(|(collection, _)| collection)
    }

    pub(crate) fn collection(&self, table: TableId) -> &Collection {
        &self.tables[table].0
    }

    pub(crate) fn of_table(&self, table: TableId) -> &KindRights {
        &self.kinds[self.tables[table].1]
    }

    /// The rights on a kind, if they include this one at all.
    pub(crate) fn on(&self, kind: &Kind, right: Right) -> Result<&KindRights, NotGranted> {
        let found = self.kinds.iter().find(|rights| rights.kind == *kind && rights.granted.contains_key(&right));
        let lacks = |rule: &Rule| rule.verbs.contains(&right) && rule.kinds().any(|it| it == *kind);
        found.ok_or_else(|| match self.ungranted.iter().any(lacks) {
            true => NotGranted::Lacking(right, kind.clone()),
            false => NotGranted::Undeclared(right, kind.clone()),
        })
    }

    pub(crate) fn check(&self, target: &ObjectRef, right: Right) -> Result<&KindRights, NotGranted> {
        let rights = self.on(&target.kind, right)?;
        if rights.allows(right, &Name::of(target)) {
            Ok(rights)
        } else {
            Err(NotGranted::OutOfScope(right, Box::new(target.clone())))
        }
    }

    pub(crate) fn tables_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = TableId> + 'a {
        (0..self.tables.len()).filter(move |table| self.collection(*table).kind == *kind && !self.is_retired(*table))
    }

    pub(crate) fn table_for(&self, target: &ObjectRef) -> Option<TableId> {
        self.tables_of(&target.kind).find(|table| {
            let Collection { prefix, selection, .. } = self.collection(*table);
            target.name.starts_with(prefix) && selection.has_namespace(&target.namespace)
        })
    }
}

impl KindRights {
    /// The entry must have been checked. `is_extensible` is for a plugin whose `extend` adds kinds.
    pub(super) fn new(access: &Access, grant: &Grant, is_extensible: bool) -> Self {
        let kind = access.kind();
        let mut narrowing = Narrowing::new(access).unwrap_or_default();
        narrowing.selection.namespaces = narrowing::namespaces(access, grant, is_extensible);
        let mutable = grant.objects.iter().filter(|rule| is_wildcard(&kind) && rule.verbs.contains(&Right::Mutate));
        let mutable = mutable.flat_map(|rule| rule.kinds().map(|granted| (granted, rule.scope())));
        let overlaps: Vec<_> =
            mutable.filter(|(granted, _)| covers(&kind, granted) || covers(granted, &kind)).collect();
        let scopes = |right| match is_wildcard(&kind) {
            true => overlaps.iter().map(|(_, scope)| scope.clone()).collect(),
            false => grant.scopes(&kind, right),
        };
        Self {
            asked: Scope {
                namespaces: access.namespaces.clone(),
                prefixes: access.prefixes.clone(),
                ..Scope::default()
            },
            granted: access.verbs.iter().map(|right| (*right, scopes(*right))).collect(),
            secret_fields: Vec::new(),
            is_added: false,
            access: access.clone(),
            narrowing,
            overlaps,
            kind,
        }
    }

    /// Whether a lookup fails while the kind can't be read.
    pub(crate) fn is_needed_by_index(&self) -> bool {
        self.access.watch && !(self.is_added && self.access.isolated)
    }

    /// Where this wildcard lets it mutate the kind.
    fn scopes_for<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Scope> {
        let granted = self.overlaps.iter().filter(|(granted, _)| covers(granted, kind) && covers(&self.kind, kind));
        granted.map(|(_, scope)| scope)
    }

    pub(crate) fn allows(&self, right: Right, name: &Name) -> bool {
        let holds = |scope: &Scope| scope.holds(&self.kind, name);
        holds(&self.asked) && self.granted.get(&right).is_some_and(|scopes| scopes.iter().any(holds))
    }

    /// Whether it may read all of that namespace and prefix, where they are given.
    pub(crate) fn may_list(&self, namespace: Option<&str>, prefix: Option<&str>) -> bool {
        let covers = |scope: &Scope| scope.covers(namespace.map(|namespace| self.kind.home(namespace)), prefix);
        // The right to manage one group's CRDs must not make a list of those pass for a list of all.
        let is_granted = |scope: &Scope| scope.group.is_none() && covers(scope);
        covers(&self.asked) && self.granted.get(&Right::Read).is_some_and(|scopes| scopes.iter().any(is_granted))
    }

    pub(crate) fn secret_paths<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a str> {
        self.secret_fields.iter().filter(|field| field.is_on(&self.kind, name)).map(|field| &*field.path)
    }

    pub(super) fn missing(&self) -> Option<Rule> {
        let lacking = self.granted.iter().filter(|(_, scopes)| !self.asked.fits(scopes));
        let verbs: BTreeSet<_> = lacking.map(|(right, _)| *right).collect();
        (!verbs.is_empty()).then(|| Rule {
            source: self.kind.source.to_string(),
            kinds: vec![self.kind.qualified()],
            verbs,
            namespaces: self.asked.namespaces.clone(),
            prefixes: self.asked.prefixes.clone().or_else(|| self.kind.is(&Kind::KEY).then(Vec::new)),
        })
    }

    /// Writes other than `create` need the live objects too, to be guarded, and skipped when needless.
    pub(super) fn collections(&self) -> Vec<Collection> {
        if self.granted.keys().all(|right| matches!(right, Right::Create | Right::Reveal | Right::Mutate | Right::Use))
        {
            return Vec::new();
        }
        // A cluster's Secrets are many, large and mostly never read.
        let is_metadata = self.kind.is(&Kind::SECRET) || self.narrowing.needs_only_metadata;
        let detail = if is_metadata { Detail::Metadata } else { Detail::Whole };
        let prefixes = if self.kind.is(&Kind::KEY) { self.key_prefixes() } else { vec![String::new()] };
        let collection = |prefix| Collection {
            kind: self.kind.clone(),
            version: self.access.version.clone(),
            prefix,
            detail,
            selection: self.narrowing.selection.clone(),
        };
        prefixes.into_iter().map(collection).collect()
    }

    /// None is a prefix of another, so each key is in one table.
    fn key_prefixes(&self) -> Vec<String> {
        let granted = || self.granted.values().flatten().filter_map(|scope| scope.prefixes.clone()).flatten().collect();
        let mut prefixes: Vec<String> = self.asked.prefixes.clone().unwrap_or_else(granted);
        prefixes.sort();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(&*shorter));
        prefixes
    }
}

fn check(description: &Description) -> Result<(), RightsError> {
    if description.objects.len() > MAX_KINDS {
        return Err(RightsError::Description(format!("objects: more than {MAX_KINDS} kinds")));
    }
    let mut seen = BTreeSet::new();
    for (position, access) in description.objects.iter().enumerate() {
        if let Some(fault) = fault_of(access).or((!seen.insert(access.kind())).then_some("its kind is listed twice")) {
            return Err(RightsError::Description(format!("objects[{position}]: {fault}")));
        }
        Narrowing::new(access).map_err(|fault| RightsError::Description(format!("objects[{position}]: {fault}")))?;
    }
    match description.crds.iter().position(|crd| !crd["metadata"]["name"].is_string()) {
        Some(position) => Err(RightsError::Description(format!("crds[{position}] has no metadata.name"))),
        None => Ok(()),
    }
}

pub(super) fn fault_of(access: &Access) -> Option<&'static str> {
    let kind = access.kind();
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let name = if is_wildcard(&kind) { "" } else { &kind.name };
    let words = [&*kind.source, name, &kind.group, access.version.as_deref().unwrap_or_default()];
    Some(if kind.name.is_empty() || !words.into_iter().all(is_word) {
        "`source`, `kind` and `version` may hold only letters, digits, `-`, `_` and `.`, as in Deployment.apps"
    } else if access.watch && kind.parent().is_some() {
        "objects inside another object can be read but not watched, since they may stay unreachable"
    } else if access.verbs.is_empty() {
        "it has no verbs"
    } else if is_wildcard(&kind) && access.verbs.iter().any(|verb| *verb != Right::Mutate) {
        "the kind `*` is only for the verb `mutate`"
    } else if access.watch && !access.verbs.contains(&Right::Read) {
        "`watch` needs the verb `read`"
    } else if !access.secret_fields.is_empty() && !access.verbs.contains(&Right::Reveal) {
        "`secretFields` needs the verb `reveal`"
    } else if access.secret_fields.iter().any(|path| !path.starts_with('/')) {
        "`secretFields` are JSON pointers, such as /data"
    } else {
        return None;
    })
}
