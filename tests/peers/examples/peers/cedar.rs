//! Cedar with one policy. A user's parents are its roles, and a resource has a tag for each verb, with the roles that allow it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use cedar_policy::{
    Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid, PolicySet, RestrictedExpression,
};

use crate::Peer;
use crate::workload::{Request, Workload};

const POLICY: &str = "permit(principal, action, resource)
    when { resource.hasTag(context.verb) && principal in resource.getTag(context.verb) };";

pub(crate) struct Cedar {
    authorizer: Authorizer,
    policies: PolicySet,
    entities: Entities,
}

fn uid(kind: &str, parts: &[&str]) -> Result<EntityUid> {
    Ok(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(parts.join("/"))))
}

fn users(workload: &Workload) -> Result<Vec<Entity>> {
    let mut roles_of: HashMap<EntityUid, HashSet<EntityUid>> = HashMap::new();
    for binding in &workload.bindings {
        let role = uid("Role", &[&binding.metadata.namespace, &binding.role_ref.name])?;
        for subject in &binding.subjects {
            roles_of.entry(uid("User", &[&subject.name])?).or_default().insert(role.clone());
        }
    }
    Ok(roles_of.into_iter().map(|(user, roles)| Entity::new_no_attrs(user, roles)).collect())
}

fn resources(workload: &Workload) -> Result<Vec<Entity>> {
    let mut tags_of: HashMap<[&str; 3], HashMap<&str, Vec<RestrictedExpression>>> = HashMap::new();
    for role in &workload.roles {
        let namespace = &role.metadata.namespace;
        let allowed = RestrictedExpression::new_entity_uid(uid("Role", &[namespace, &role.metadata.name])?);
        for rule in &role.rules {
            for (group, resource) in
                rule.api_groups.iter().flat_map(|group| std::iter::repeat(group).zip(&rule.resources))
            {
                let tags = tags_of.entry([namespace, group, resource]).or_default();
                rule.verbs.iter().for_each(|verb| tags.entry(verb).or_default().push(allowed.clone()));
            }
        }
    }
    let mut entities = Vec::new();
    for (resource, tags) in tags_of {
        let tags = tags.into_iter().map(|(verb, roles)| (verb.to_owned(), RestrictedExpression::new_set(roles)));
        entities.push(Entity::new_with_tags(uid("Resource", &resource)?, [], [], tags)?);
    }
    Ok(entities)
}

impl Cedar {
    pub(crate) fn load(workload: &Workload) -> Result<Self> {
        let entities = Entities::from_entities(users(workload)?.into_iter().chain(resources(workload)?), None)?;
        Ok(Self { authorizer: Authorizer::new(), policies: POLICY.parse()?, entities })
    }
}

impl Peer for Cedar {
    type Parsed = cedar_policy::Request;

    fn parse(request: &Request) -> Result<Self::Parsed> {
        let Request { user, verb, group, resource, namespace, .. } = request;
        let context = Context::from_pairs([("verb".to_owned(), RestrictedExpression::new_string(verb.clone()))])?;
        let (user, resource) = (uid("User", &[user])?, uid("Resource", &[namespace, group, resource])?);
        Ok(cedar_policy::Request::new(user, uid("Action", &[verb])?, resource, context, None)?)
    }

    fn allows(&mut self, request: &Self::Parsed) -> Result<bool> {
        Ok(self.authorizer.is_authorized(request, &self.policies, &self.entities).decision() == Decision::Allow)
    }
}
