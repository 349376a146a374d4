//! Manifests, read as kubectl reads them.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::{
    FileError,
    error::FieldError,
    scalar,
    tree::{Node, Repeats, Shape, each_document},
};

pub const MAX_MANIFEST_BYTES: u64 = 256 << 20;

/// One object, which has an `apiVersion`, a `kind` and a `metadata.name`.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// Where the object starts, counting from 1.
    pub line: usize,
    pub value: Value,
}

impl Manifest {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.text(&["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        let api_version = self.text(&["apiVersion"]);
        api_version.split_once('/').map_or(api_version, |(_, version)| version)
    }

    pub fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    /// Empty if the manifest names none.
    pub fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    pub fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    fn text(&self, path: &[&str]) -> &str {
        path.iter().fold(&self.value, |value, key| &value[key]).as_str().unwrap_or_default()
    }
}

/// The objects of a YAML or JSON stream, in order, with lists flattened and exact duplicates dropped.
pub fn manifests(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>, FileError> {
    read(file, bytes, Names::Required)
}

/// Like [`manifests`], but a key whose value is null is kept.
pub fn manifests_with_nulls(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>, FileError> {
    read_with(file, bytes, Names::Required, Nulls::Keep)
}

/// Each document of a stream as it is written, with its nulls. Unlike a manifest, it need have no field.
pub fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Value>, FileError> {
    let mut documents = Vec::new();
    let take = |document: Node| value(&document, Nulls::Keep).map(|document| documents.push(document));
    each_document(bytes, MAX_MANIFEST_BYTES, Repeats::AllowIfSame, take).map_err(|error| error.in_file(file))?;
    Ok(documents)
}

/// How to treat an object that has only a `generateName`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Names {
    /// It is an error, since such an object can't be applied or found again.
    #[default]
    Required,
    /// It is named by that and its position in the file, for a reader that only looks at it.
    Generated,
}

pub(crate) fn read(file: &str, bytes: &[u8], names: Names) -> Result<Vec<Manifest>, FileError> {
    read_with(file, bytes, names, Nulls::Drop)
}

fn read_with(file: &str, bytes: &[u8], names: Names, nulls: Nulls) -> Result<Vec<Manifest>, FileError> {
    let (mut manifests, mut by_identity) = (Vec::<Manifest>::new(), HashMap::new());
    let take: OnManifest = &mut |manifest| {
        let identity = [manifest.group(), manifest.kind(), manifest.namespace(), manifest.name()].map(str::to_owned);
        match manifests.get(*by_identity.entry(identity).or_insert(manifests.len())) {
            None => manifests.push(manifest),
            Some(first) if first.value == manifest.value => {}
            Some(first) => {
                let (kind, name, line) = (first.kind(), first.name(), first.line);
                return Err(FieldError::new(format!(
                    "{kind} `{name}` is already defined, differently, at line {line}"
                )));
            }
        }
        Ok(())
    };
    Reader { names, nulls, count: 0, take }.add_all(file, bytes)?;
    Ok(manifests)
}

/// Takes a manifest, or says what is wrong with it.
type OnManifest<'a> = &'a mut dyn FnMut(Manifest) -> Result<(), FieldError>;

/// Hands over each object as it is read, duplicates included.
pub(crate) fn each(file: &str, bytes: &[u8], names: Names, take: OnManifest) -> Result<(), FileError> {
    Reader { names, nulls: Nulls::Drop, count: 0, take }.add_all(file, bytes)
}

struct Reader<'a> {
    names: Names,
    nulls: Nulls,
    count: usize,
    take: OnManifest<'a>,
}

impl Reader<'_> {
    fn add_all(mut self, file: &str, bytes: &[u8]) -> Result<(), FileError> {
        each_document(bytes, MAX_MANIFEST_BYTES, Repeats::AllowIfSame, |document| self.add(&document, &Map::new()))
            .map_err(|error| error.in_file(file))
    }

    /// `implied` is the `apiVersion` and `kind` that a typed list gives its items.
    fn add(&mut self, node: &Node, implied: &Map<String, Value>) -> Result<(), FieldError> {
        let Shape::Map(entries) = &node.shape else {
            return Err(node.error("expected an object with `apiVersion`, `kind` and `metadata`"));
        };
        let item_kind = node.get("kind").and_then(Node::text).and_then(|kind| kind.strip_suffix("List"));
        if let Some((item_kind, items)) = item_kind.zip(node.get("items")) {
            return self.add_items(node, item_kind, items);
        }
        let mut fields = object(entries, self.nulls)?;
        implied.iter().for_each(|(key, value)| _ = fields.entry(key).or_insert_with(|| value.clone()));
        let mut manifest = Manifest { line: node.position.line, value: fields.into() };
        let stem = manifest.text(&["metadata", "generateName"]);
        if self.names == Names::Generated && manifest.name().is_empty() && !stem.is_empty() {
            manifest.value["metadata"]["name"] = format!("{stem}{}", self.count + 1).into();
        }
        check(node, &manifest)?;
        self.count += 1;
        (self.take)(manifest).map_err(|error| error.at(node.position))
    }

    fn add_items(&mut self, list: &Node, item_kind: &str, items: &Node) -> Result<(), FieldError> {
        let mut implied = Map::new();
        if let Some(version) = list.get("apiVersion").and_then(Node::text).filter(|_| !item_kind.is_empty()) {
            implied.extend([("apiVersion".into(), version.into()), ("kind".into(), item_kind.into())]);
        }
        match &items.shape {
            Shape::Null => Ok(()),
            Shape::List(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                self.add(item, &implied).map_err(|error| error.under_index(index).under_key("items"))
            }),
            _ => Err(items.error("expected a list").under_key("items")),
        }
    }
}

/// Checks the fields that say which object this is, and those that selectors read.
fn check(node: &Node, manifest: &Manifest) -> Result<(), FieldError> {
    let error = |path: &[&str], cause: &str| {
        let nearest = path.iter().fold(node, |node, key| node.get(key).unwrap_or(node));
        nearest.error(cause).under_key(&path.join("."))
    };
    let expect_string = |path: &[&str]| match path.iter().fold(&manifest.value, |value, key| &value[key]) {
        Value::Null | Value::String(_) => Ok(()),
        Value::Bool(_) | Value::Number(_) => Err(error(path, "expected a string; put the value in quotes")),
        _ => Err(error(path, "expected a string")),
    };
    let metadata = &manifest.value["metadata"];
    if manifest.name().is_empty() && metadata.get("generateName").is_some() {
        return Err(error(&["metadata", "generateName"], "cannot be applied; give the object a `name`"));
    }
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"]] {
        expect_string(path)?;
        if manifest.text(path).is_empty() {
            return Err(error(path, "is missing"));
        }
    }
    expect_string(&["metadata", "namespace"])?;
    for field in ["labels", "annotations"] {
        match &metadata[field] {
            Value::Null => {}
            Value::Object(pairs) => pairs.keys().try_for_each(|key| expect_string(&["metadata", field, key]))?,
            _ => return Err(error(&["metadata", field], "expected a map")),
        }
    }
    Ok(())
}

/// How to treat a key whose value is null.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Drop,
    Keep,
}

pub(crate) fn value(node: &Node, nulls: Nulls) -> Result<Value, FieldError> {
    Ok(match &node.shape {
        Shape::Null => Value::Null,
        Shape::Text(text) => text.as_ref().into(),
        Shape::Plain(word) if scalar::is_not_finite(word) => return Err(node.error("JSON has no infinity and no NaN")),
        Shape::Plain(word) => scalar::typed(word),
        Shape::List(items) => {
            let item = |(index, item)| value(item, nulls).map_err(|error| error.under_index(index));
            items.iter().enumerate().map(item).collect::<Result<_, _>>()?
        }
        Shape::Map(entries) => object(entries, nulls)?.into(),
    })
}

fn object(entries: &[(Node, Node)], nulls: Nulls) -> Result<Map<String, Value>, FieldError> {
    let mut fields = Map::new();
    for (key, field) in entries.iter().filter(|(_, field)| nulls == Nulls::Keep || !field.is_null()) {
        // Keys are typed too: `on` becomes "true", and `010` becomes "8".
        let name = match value(key, nulls)? {
            Value::String(name) => name,
            typed => typed.to_string(),
        };
        let field = value(field, nulls).map_err(|error| error.under_key(&name))?;
        if fields.insert(name, field).is_some() {
            return Err(key.error("this key means the same as an earlier one; put both in quotes"));
        }
    }
    Ok(fields)
}
