//! Named formats, such as `format.dns1123Label()`. `validate` returns the API server's complaints word for word,
//! since policies put them in their messages.

use cel::common::{
    types::{Kind, Type},
    value::Val,
};
use chrono::NaiveDate;

use super::{Opaque, OpaqueType, urls::Url};
use crate::language::{Arguments, Declarations, optional, returns, strings};

type Complaints = Vec<String>;
type Check = fn(&str) -> Complaints;

const FORMATS: [(&str, Check); 13] = [
    ("byte", |text| unless(matches(BASE64, text), "invalid base64")),
    ("date", |text| unless(is_date(text), "invalid date")),
    ("datetime", |text| unless(is_date_and_time(text), "invalid datetime")),
    ("dns1035Label", |text| DNS_1035_LABEL.check(text)),
    ("dns1035LabelPrefix", |text| DNS_1035_LABEL.check(&completed(text))),
    ("dns1123Label", dns_label),
    ("dns1123LabelPrefix", |text| dns_label(&completed(text))),
    ("dns1123Subdomain", |text| SUBDOMAIN.check(text)),
    ("dns1123SubdomainPrefix", |text| SUBDOMAIN.check(&completed(text))),
    ("labelValue", |text| LABEL_VALUE.check(text)),
    ("qualifiedName", qualified_name),
    ("uri", |text| Url::check(text).err().into_iter().collect()),
    ("uuid", |text| unless(matches(UUID, text), "does not match the UUID format")),
];

const BASE64: &str = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})";
const UUID: &str = "[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}";

/// Its place in [`FORMATS`].
#[derive(Clone, Debug, PartialEq)]
struct Format(usize);

impl OpaqueType for Format {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.NamedFormat");
}

pub(super) fn declare(declarations: &mut Declarations) {
    for (index, (name, _)) in FORMATS.iter().enumerate() {
        let signature = format!("format.{name}() -> kubernetes.NamedFormat");
        declarations.function_with(&signature, move |_, _| returns::<Opaque<Format>>(Format(index)));
    }
    declarations.function("format.named(string) -> optional<kubernetes.NamedFormat>", |it| {
        let wanted = it.text(0)?;
        let index = FORMATS.iter().position(|(name, _)| *name == wanted);
        optional(index.map(|index| Box::new(Opaque(Format(index))) as Box<dyn Val>))
    });
    declarations.function("kubernetes.NamedFormat::validate(string) -> optional<list<string>>", |it| {
        let Opaque(Format(index)) = it.at::<Opaque<Format>>(0)?;
        let complaints = FORMATS[*index].1(it.text(1)?);
        optional((!complaints.is_empty()).then(|| strings(complaints)))
    });
}

struct Rule {
    max_bytes: usize,
    pattern: &'static str,
    explanation: &'static str,
    examples: &'static str,
}

const DNS_LABEL: Rule = Rule {
    max_bytes: 63,
    pattern: "[a-z0-9]([-a-z0-9]*[a-z0-9])?",
    explanation: "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must \
                  start and end with an alphanumeric character",
    examples: "'my-name',  or '123-abc'",
};
const SUBDOMAIN: Rule = Rule {
    max_bytes: 253,
    pattern: r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*",
    explanation: "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and \
                  must start and end with an alphanumeric character",
    examples: "'example.com'",
};
const DNS_1035_LABEL: Rule = Rule {
    max_bytes: 63,
    pattern: "[a-z]([-a-z0-9]*[a-z0-9])?",
    explanation: "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an \
                  alphabetic character, and end with an alphanumeric character",
    examples: "'my-name',  or 'abc-123'",
};
const LABEL_VALUE: Rule = Rule {
    max_bytes: 63,
    pattern: "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?",
    explanation: "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and \
                  must start and end with an alphanumeric character",
    examples: "'MyValue',  or 'my_value',  or '12345'",
};
const NAME_PART: Rule = Rule {
    max_bytes: 63,
    pattern: "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]",
    explanation: "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an \
                  alphanumeric character",
    examples: "'MyName',  or 'my.name',  or '123-abc'",
};

impl Rule {
    fn check(&self, text: &str) -> Complaints {
        [self.check_length(text), unless(matches(self.pattern, text), &self.complaint())].concat()
    }

    fn check_length(&self, text: &str) -> Complaints {
        unless(text.len() <= self.max_bytes, &format!("must be no more than {} characters", self.max_bytes))
    }

    fn complaint(&self) -> String {
        format!("{} (e.g. {}, regex used for validation is '{}')", self.explanation, self.examples, self.pattern)
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    reeve_re2::compile(&format!("^(?:{pattern})$")).is_ok_and(|whole| whole.is_match(text))
}

fn unless(is_valid: bool, complaint: &str) -> Complaints {
    if is_valid { Vec::new() } else { vec![complaint.into()] }
}

/// A prefix may end with a dash. The API server puts a letter in place of the dash and of the byte before it.
fn completed(prefix: &str) -> String {
    match prefix.as_bytes() {
        [start @ .., _, b'-'] => String::from_utf8_lossy(start).into_owned() + "a",
        _ => prefix.into(),
    }
}

fn dns_label(text: &str) -> Complaints {
    if text.contains('.') && matches(SUBDOMAIN.pattern, text) {
        return [DNS_LABEL.check_length(text), vec!["must not contain dots".into()]].concat();
    }
    DNS_LABEL.check(text)
}

fn qualified_name(text: &str) -> Complaints {
    let (of_prefix, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => (Vec::new(), name),
        ["", name] => (vec!["must be non-empty".into()], name),
        [prefix, name] => (SUBDOMAIN.check(prefix), name),
        _ => {
            let optional = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!("a qualified name {} {optional}", NAME_PART.complaint())];
        }
    };
    let of_name = [unless(!name.is_empty(), "must be non-empty"), NAME_PART.check(name)].concat();
    let of_prefix = of_prefix.iter().map(|complaint| format!("prefix part {complaint}"));
    of_prefix.chain(of_name.iter().map(|complaint| format!("name part {complaint}"))).collect()
}

fn is_date(text: &str) -> bool {
    matches(r"\d{4}-\d\d-\d\d", text) && NaiveDate::parse_from_str(text, "%Y-%m-%d").is_ok()
}

fn is_date_and_time(text: &str) -> bool {
    const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)";
    let lower = text.to_lowercase();
    let mut parts = lower.split('t');
    parts.next().is_some_and(is_date) && parts.next().is_some_and(|time| matches(TIME, time))
}
