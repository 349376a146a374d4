//! Rights that follow what the hook `extend` asks for, within the grant.
//!
//! Addresses hold the positions of tables, so a collection keeps its position. One that is no longer wanted is
//! retired: it has no rights and no watch until it is wanted again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_contract::{Access, Admits, Description, Extended, Extension, KUBERNETES, Kind, Right};

use super::{
    decisions,
    narrowing::Narrowing,
    rights::{KindRights, MAX_KINDS, Rights, TableId, fault_of},
};
use crate::{DecisionRights, Grant, InvalidAnswer, Rule, SecretFields};

/// Each becomes a rule of the webhook configuration, which every write to the cluster is matched against.
const MAX_ADDED_RESOURCES: usize = 1024;

/// What each extension starts from.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Base {
    pub extends_objects: bool,
    pub secret_fields: SecretFields,
    extends_admits: bool,
    objects: Vec<Access>,
    decisions: DecisionRights,
    grant: Grant,
}

/// Rights with an extension, and what they leave out of it.
pub(crate) struct ExtendedRights {
    pub rights: Rights,
    pub problems: Vec<String>,
    /// What would have to be added to the grant, with each rule once.
    pub ungranted: Vec<Rule>,
    /// A kind that it wanted observed is left out, so the index lacks what its objects imply.
    pub lacks_a_watch: bool,
}

impl Base {
    pub(super) fn new(description: &Description, grant: &Grant, decisions: &DecisionRights) -> Option<Arc<Self>> {
        (!description.extends.is_empty()).then(|| {
            Arc::new(Self {
                extends_objects: description.extends.contains(&Extended::Objects),
                secret_fields: SecretFields::default(),
                extends_admits: description.extends.contains(&Extended::Admits),
                objects: description.objects.clone(),
                decisions: decisions.clone(),
                grant: grant.clone(),
            })
        })
    }

    pub(super) fn includes(&self, older: &Self) -> bool {
        let keeps_rules = older.grant.objects.iter().all(|rule| self.grant.objects.contains(rule));
        let keeps_crds = older.grant.crds.iter().all(|name| self.grant.crds.contains(name));
        !self.extends_objects || (keeps_rules && keeps_crds && self.secret_fields == older.secret_fields)
    }

    fn admits(&self, rules: &[Admits], problems: &mut BTreeSet<String>) -> Result<DecisionRights, InvalidAnswer> {
        let mut sound = BTreeSet::new();
        for rule in rules {
            let fault = decisions::fault_of(rule);
            match fault.or((rule.domain != KUBERNETES).then_some("only the domain `kubernetes` can be extended")) {
                Some(fault) => {
                    _ = problems.insert(format!("it can't admit {:?} of {:?}: {fault}", rule.resources, rule.group))
                }
                None => _ = sound.insert(rule),
            }
        }
        if sound.iter().map(|rule| rule.resources.len()).sum::<usize>() > MAX_ADDED_RESOURCES {
            return Err(InvalidAnswer(format!("admits: more than {MAX_ADDED_RESOURCES} resources")));
        }
        Ok(self.decisions.with_admits(sound.into_iter().cloned()))
    }

    /// The part of an added entry that can be had, if there is one.
    fn granted_part(
        &self,
        access: &Access,
        problems: &mut BTreeSet<String>,
        ungranted: &mut Vec<Rule>,
    ) -> Option<Access> {
        let kind = access.kind();
        let is_only_described = !access.secret_fields.is_empty() || kind.parent().is_some();
        let only_described = "secret fields, and objects inside another object, belong in the description";
        let described = self.objects.iter().filter(|described| described.kind() == kind);
        let is_narrowed = described.chain([access]).any(Narrowing::is_asked_for);
        let narrowed = "a kind with `labels`, `fields` or `onDemand` belongs in the description alone";
        let fault = fault_of(access).or(is_only_described.then_some(only_described));
        if let Some(fault) = fault.or(is_narrowed.then_some(narrowed)) {
            problems.insert(format!("it can't use {:?}: {fault}", access.kind));
            return None;
        }
        let mut access = access.clone();
        // `crds` in the grant is for managing one group's CRDs. A policy that only reads CRDs needs them all.
        let only_reads_crds = kind == Kind::CRD && !access.verbs.contains(&Right::Apply);
        let without_crds = only_reads_crds.then(|| Grant { crds: Vec::new(), ..self.grant.clone() });
        if let Some(missing) = KindRights::new(&access, without_crds.as_ref().unwrap_or(&self.grant), true).missing() {
            problems.insert(format!("its policies need a grant to {missing}"));
            access.verbs.retain(|verb| !missing.verbs.contains(verb));
            if !ungranted.contains(&missing) {
                ungranted.push(missing);
            }
        }
        access.watch &= access.verbs.contains(&Right::Read);
        access.optional = true;
        (!access.verbs.is_empty()).then_some(access)
    }

    fn kind_rights(&self, access: &Access) -> KindRights {
        let mut rights = KindRights::new(access, &self.grant, self.extends_objects);
        let described = self.objects.iter().find(|described| described.kind() == rights.kind);
        rights.is_added = described.is_none_or(|it| KindRights::new(it, &self.grant, true).collections().is_empty());
        rights.access.optional |= rights.is_added;
        rights.secret_fields = self.secret_fields.of(&rights.kind);
        rights
    }
}

impl Rights {
    /// The rules within which the hook `extend` may add kinds. A kind in them may be `*` or `*.GROUP`.
    pub fn extensible(&self) -> &[Rule] {
        self.base.as_ref().filter(|base| base.extends_objects).map_or(&[], |base| &base.grant.objects)
    }

    /// Whether the collection at this position is one that an earlier extension wanted.
    pub fn is_retired(&self, table: TableId) -> bool {
        self.of_table(table).granted.is_empty()
    }

    /// For a call that is made again with no controller. An extension that is refused leaves them as they are.
    #[must_use]
    pub fn with_extension(&self, extension: &Extension) -> Self {
        self.extended(extension).map_or_else(|_| self.clone(), |extended| extended.rights)
    }

    /// What must be added to the grant for all of an extension, in few rules.
    pub fn lacking_for(&self, extension: &Extension) -> Result<Grant, InvalidAnswer> {
        Ok(Grant { objects: compact(self.extended(extension)?.ungranted), ..Grant::default() })
    }

    /// Whether the plugin has the hook `extend`.
    pub fn is_extensible(&self) -> bool {
        self.base.is_some()
    }

    pub(crate) fn has_same_kinds(&self, other: &Self) -> bool {
        self.kinds == other.kinds
    }

    /// The description's rights and this extension's, in place of any earlier one's.
    pub(crate) fn extended(&self, extension: &Extension) -> Result<ExtendedRights, InvalidAnswer> {
        let base = self.base.as_ref().ok_or("its description has no `extends`")?;
        let fields = [
            ("admits", extension.admits.len(), base.extends_admits),
            ("objects", extension.objects.len(), base.extends_objects),
        ];
        if let Some((field, ..)) = fields.into_iter().find(|(_, count, is_declared)| *count > 0 && !is_declared) {
            return Err(InvalidAnswer(format!(
                "it returned `{field}`, which `extends` in its description does not list"
            )));
        }
        let (mut problems, mut lacks_a_watch, mut objects) = (BTreeSet::new(), false, base.objects.clone());
        let decisions = base.admits(&extension.admits, &mut problems)?;
        let mut ungranted = Vec::new();
        for asked in &extension.objects {
            let granted = base.granted_part(asked, &mut problems, &mut ungranted);
            lacks_a_watch |= asked.watch && granted.as_ref().is_none_or(|granted| !granted.watch);
            let Some(access) = granted else { continue };
            match objects.iter_mut().find(|known| known.kind() == access.kind()) {
                Some(known) => problems.extend(merge(known, access)),
                None => objects.push(access),
            }
            if objects.len() > MAX_KINDS {
                return Err(InvalidAnswer(format!("objects: more than {MAX_KINDS} kinds")));
            }
        }
        objects[base.objects.len()..].sort_by_cached_key(Access::kind);

        let mut kinds: Vec<_> = objects.iter().map(|access| base.kind_rights(access)).collect();
        let mut wanted: Vec<_> = kinds
            .iter()
            .enumerate()
            .flat_map(|(at, kind)| kind.collections().into_iter().map(move |one| (one, at)))
            .collect();
        let mut tables = Vec::new();
        for collection in self.collections() {
            tables.push(match wanted.iter().position(|(one, _)| one == collection) {
                Some(position) => wanted.remove(position),
                None => {
                    kinds.push(base.kind_rights(&Access::to(&collection.kind, []).optional()));
                    (collection.clone(), kinds.len() - 1)
                }
            });
        }
        tables.append(&mut wanted);
        let rights = Self {
            kinds,
            tables,
            decisions,
            metrics: self.metrics.clone(),
            base: self.base.clone(),
            ungranted: ungranted.clone(),
        };
        Ok(ExtendedRights { rights, problems: problems.into_iter().collect(), ungranted, lacks_a_watch })
    }
}

/// Joins two entries for one kind, and says what it can't join.
fn merge(known: &mut Access, more: Access) -> Option<String> {
    let join = |ours: &mut Option<Vec<String>>, theirs: Option<Vec<String>>| {
        let both = ours.take().zip(theirs).map(|(ours, theirs)| ours.into_iter().chain(theirs));
        *ours = both.map(|both| BTreeSet::from_iter(both).into_iter().collect());
    };
    join(&mut known.namespaces, more.namespaces);
    join(&mut known.prefixes, more.prefixes);
    known.verbs.extend(more.verbs);
    known.isolated = (known.isolated || !known.watch) && (more.isolated || !more.watch);
    known.lazy = (known.lazy || !known.watch) && (more.lazy || !more.watch) && (known.lazy || more.lazy);
    known.watch |= more.watch;
    let other = more.version?;
    let first = known.version.get_or_insert_with(|| other.clone());
    (*first != other).then(|| format!("its policies want {} in both {first} and {other}, and get {first}", more.kind))
}

/// Joins rules of one kind each. A verb that is needed everywhere is not repeated for a namespace.
fn compact(rules: Vec<Rule>) -> Vec<Rule> {
    let mut verbs = BTreeMap::<_, BTreeSet<Right>>::new();
    for rule in rules {
        let of_kind = verbs.entry((rule.source, rule.kinds, rule.namespaces, rule.prefixes)).or_default();
        of_kind.extend(rule.verbs);
    }
    let mut joined = BTreeMap::<_, Vec<String>>::new();
    for ((source, kinds, namespaces, prefixes), needed) in &verbs {
        let is_narrow = namespaces.is_some() || prefixes.is_some();
        let everywhere = verbs.get(&(source.clone(), kinds.clone(), None, None)).filter(|_| is_narrow);
        let needed = everywhere.map_or_else(|| needed.clone(), |everywhere| needed - everywhere);
        if !needed.is_empty() {
            let key = (source.clone(), namespaces.clone(), prefixes.clone(), needed);
            joined.entry(key).or_default().extend_from_slice(kinds);
        }
    }
    let rule = |((source, namespaces, prefixes, verbs), kinds)| Rule { source, kinds, verbs, namespaces, prefixes };
    joined.into_iter().map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_extension_lacks_is_put_in_few_rules_and_is_then_enough() {
        let description = Description::new("1").extends_objects();
        let extension = Extension::default()
            .uses(Access::read(&Kind::POD))
            .uses(Access::read(&Kind::CONFIG_MAP))
            .uses(Access::to(&Kind::CONFIG_MAP, [Right::Apply]))
            .uses(Access::read(&Kind::EVENT).and([Right::Apply]))
            .uses(Access::read(&Kind::EVENT).namespaces(["a"]))
            .uses(Access::read(&Kind::CONFIG_MAP).and([Right::Patch]).namespaces(["a"]));
        let lacking = |grant| Rights::new(&description, grant).unwrap().lacking_for(&extension).unwrap();
        let none = Grant::default();
        let grant = lacking(&none);
        let expected = ["read, apply ConfigMap, Event", r#"patch ConfigMap in the namespaces ["a"]"#];
        assert_eq!(Vec::from_iter(grant.phrases()), expected);
        assert!(lacking(&grant).is_empty());
    }
}
