//! Classifies a file that yields no manifests.

use crate::{
    MAX_MANIFEST_BYTES, decode,
    tree::{Node, Repeats, Shape, each_document},
};

/// A document with any of these was meant to be a manifest.
const MANIFEST_FIELDS: [&str; 4] = ["kind", "metadata", "spec", "items"];
/// The groups of documents that have a `kind`, yet are input to tools and never objects. Libraries of policies
/// have them beside their manifests.
const TOOL_GROUPS: [&str; 4] = ["admission.k8s.io", "cli.kyverno.io", "kustomize.config.k8s.io", "test.gatekeeper.sh"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Nothing, or only white space.
    Blank,
    /// Only comments and empty documents.
    Comments,
    /// Plainly something else, such as a program's settings.
    OtherData,
    /// A kustomization, a test or a list of test cases, none of which can be a mistaken manifest.
    ToolInput,
    /// Manifests, or what may be broken ones.
    Manifests,
}

impl Contents {
    pub fn of(bytes: &[u8]) -> Self {
        let (mut documents, mut others, mut for_tools) = (0, 0, 0);
        let parsed = each_document(bytes, MAX_MANIFEST_BYTES, Repeats::AllowIfSame, |document| {
            documents += 1;
            others += usize::from(is_other(&document));
            for_tools += usize::from(is_for_a_tool(&document));
            Ok(())
        });
        match documents {
            _ if parsed.is_err() || others + for_tools < documents => Self::Manifests,
            _ if for_tools > 0 => Self::ToolInput,
            0 if decode(bytes).is_ok_and(|text| text.trim().is_empty()) => Self::Blank,
            0 => Self::Comments,
            _ => Self::OtherData,
        }
    }
}

fn is_other(document: &Node) -> bool {
    matches!(document.shape, Shape::Map(_)) && MANIFEST_FIELDS.iter().all(|field| document.get(field).is_none())
}

fn is_for_a_tool(document: &Node) -> bool {
    if let Shape::List(items) = &document.shape {
        return !items.is_empty() && items.iter().all(is_other);
    }
    let group = document.get("apiVersion").and_then(Node::text).and_then(|version| version.split_once('/'));
    document.get("kind").is_some() && group.is_some_and(|(group, _)| TOOL_GROUPS.contains(&group))
}

#[cfg(test)]
mod tests {
    use super::Contents::{self, *};

    #[test]
    fn only_what_is_plainly_something_else_is_no_manifest() {
        for (text, expected) in [
            ("", Blank),
            ("\u{FEFF} \r\n", Blank),
            ("# a note\n---\n", Comments),
            ("mode: enforce\n---\nversion: 1\n", OtherData),
            ("mode: enforce\n---\nkind: Role\n", Manifests),
            ("{apiVersion: admission.k8s.io/v1, kind: AdmissionReview}", ToolInput),
            ("{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite}\n---\nkind: Role\n", Manifests),
            (r#"[{"name": "a", "expected": "pass"}]"#, ToolInput),
            (r#"[{"kind": "Role"}]"#, Manifests),
            ("[]", Manifests),
            ("mode: [", Manifests),
            ("404 Not Found", Manifests),
            (r#"{"kind": "List", "items": []}"#, Manifests),
        ] {
            assert_eq!(Contents::of(text.as_bytes()), expected, "{text:?}");
        }
    }
}
