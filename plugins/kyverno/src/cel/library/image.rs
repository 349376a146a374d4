//! The parts of an image's reference.

use reeve_cel::{
    Declarations,
    library::{
        Arguments, CowVal, ExecutionError, Opaque, OpaqueType, Returned, failure, returns,
        types::{CelBool, CelString, Kind, Type},
    },
};
use reeve_sdk::Image;

/// An image as Kyverno names it: a digest leaves it no tag, and Docker Hub is `index.docker.io`.
#[derive(Clone, Debug, PartialEq)]
struct Reference(Image);

impl OpaqueType for Reference {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kyverno.image");
}

pub(super) fn declare(declarations: &mut Declarations) {
    let mut function = |signature: &str, implementation| {
        declarations.function(&signature.replace("Self", Reference::TYPE.name()), implementation);
    };
    function("image(string) -> Self", |it| returns::<Opaque<Reference>>(parse(it.text(0)?)?));
    function("isImage(string) -> bool", |it| returns::<CelBool>(parse(it.text(0)?).is_ok()));
    function("Self::containsDigest() -> bool", |it| returns::<CelBool>(image(&it)?.digest.is_some()));
    function("Self::registry() -> string", |it| part(&it, |image| Some(&image.registry)));
    function("Self::repository() -> string", |it| part(&it, |image| Some(&image.repository)));
    function("Self::tag() -> string", |it| part(&it, |image| image.tag.as_ref()));
    function("Self::digest() -> string", |it| part(&it, |image| image.digest.as_ref()));
    function("Self::identifier() -> string", |it| part(&it, |image| image.digest.as_ref().or(image.tag.as_ref())));
}

fn parse(text: &str) -> Result<Reference, ExecutionError> {
    let mut image: Image = text.parse().map_err(|_| failure(format_args!("could not parse reference: {text}")))?;
    if image.registry == "docker.io" {
        image.registry = "index.docker.io".into();
    }
    image.tag = if image.digest.is_some() { None } else { image.tag.or_else(|| Some("latest".into())) };
    Ok(Reference(image))
}

fn image<'a>(arguments: &'a Vec<CowVal>) -> Result<&'a Image, ExecutionError> {
    Ok(&arguments.at::<Opaque<Reference>>(0)?.0.0)
}

fn part<'b, 'v>(arguments: &Vec<CowVal>, pick: fn(&Image) -> Option<&String>) -> Returned<'b, 'v> {
    returns::<CelString>(pick(image(arguments)?).cloned().unwrap_or_default())
}
