//! Certificates and signing requests, with the fields of Go's `x509.Certificate` and `x509.CertificateRequest`.

use std::net::IpAddr;

use base64::Engine;
use chrono::DateTime;
use reeve_gotime::layout::{self, RFC3339};
use serde_json::{Value, json};
use x509_parser::{der_parser::Oid, num_bigint::BigUint, pem::parse_x509_pem, prelude::*, public_key::PublicKey};

use super::{Entry, encoding::BASE64};
use crate::{Error, Result, data::owned};

pub(super) const FUNCTIONS: &[Entry] = &[("x509_decode", 1, |call| owned(decode(call.text(0)?)?))];

/// The fields of a name that are lists, with their attributes' types.
const NAME_LISTS: [(&str, &str); 7] = [
    ("Country", "2.5.4.6"),
    ("Locality", "2.5.4.7"),
    ("Province", "2.5.4.8"),
    ("StreetAddress", "2.5.4.9"),
    ("Organization", "2.5.4.10"),
    ("OrganizationalUnit", "2.5.4.11"),
    ("PostalCode", "2.5.4.17"),
];

/// Go's numbers for signature algorithms.
const SIGNATURES: [(&str, u8); 10] = [
    ("1.2.840.113549.1.1.4", 2),
    ("1.2.840.113549.1.1.5", 3),
    ("1.2.840.113549.1.1.11", 4),
    ("1.2.840.113549.1.1.12", 5),
    ("1.2.840.113549.1.1.13", 6),
    ("1.2.840.10045.4.1", 9),
    ("1.2.840.10045.4.3.2", 10),
    ("1.2.840.10045.4.3.3", 11),
    ("1.2.840.10045.4.3.4", 12),
    ("1.3.101.112", 16),
];

fn decode(text: &str) -> Result<Value> {
    let invalid = || Error::invalid("the text is no certificate or signing request in PEM");
    let (_, pem) = parse_x509_pem(text.as_bytes()).map_err(|_| invalid())?;
    let mut decoded = match pem.label.as_str() {
        "CERTIFICATE" => certificate(&pem.parse_x509().map_err(|_| invalid())?),
        "CERTIFICATE REQUEST" => request(&X509CertificationRequest::from_der(&pem.contents).map_err(|_| invalid())?.1),
        _ => return Err(invalid()),
    };
    decoded["Raw"] = bytes(&pem.contents);
    Ok(decoded)
}

fn certificate(certificate: &X509Certificate) -> Value {
    let time =
        |time: ASN1Time| DateTime::from_timestamp(time.timestamp(), 0).map(|time| layout::format(RFC3339, &time));
    let serial = certificate.serial.to_string().parse().ok().and_then(|serial| crate::json::number(serial).ok());
    let mut fields = json!({
        "Version": certificate.version.0.saturating_add(1),
        "SerialNumber": serial,
        "Issuer": name(&certificate.issuer),
        "RawIssuer": bytes(certificate.issuer.as_raw()),
        "RawTBSCertificate": bytes(certificate.tbs_certificate.as_ref()),
        "NotBefore": time(certificate.validity.not_before),
        "NotAfter": time(certificate.validity.not_after),
        "BasicConstraintsValid": false,
        "IsCA": false,
        "MaxPathLen": 0,
        "MaxPathLenZero": false,
        "KeyUsage": 0,
        "ExtKeyUsage": null,
        "SubjectKeyId": null,
        "AuthorityKeyId": null,
        "OCSPServer": null,
        "IssuingCertificateURL": null,
        "CRLDistributionPoints": null,
        "PolicyIdentifiers": null,
    });
    add_subject(&mut fields, &certificate.subject, &certificate.subject_pki);
    add_signature(&mut fields, &certificate.signature_algorithm, &certificate.signature_value.data);
    add_extensions(&mut fields, certificate.extensions());
    certificate.extensions().iter().for_each(|extension| add_usage(&mut fields, extension.parsed_extension()));
    fields
}

fn request(request: &X509CertificationRequest) -> Value {
    let info = &request.certification_request_info;
    let mut fields = json!({"Version": info.version.0, "RawTBSCertificateRequest": bytes(info.raw)});
    add_subject(&mut fields, &info.subject, &info.subject_pki);
    add_signature(&mut fields, &request.signature_algorithm, &request.signature_value.data);
    let extensions = info.iter_attributes().find_map(|attribute| match attribute.parsed_attribute() {
        ParsedCriAttribute::ExtensionRequest(requested) => Some(&requested.extensions[..]),
        _ => None,
    });
    add_extensions(&mut fields, extensions.unwrap_or_default());
    fields
}

fn add_subject(fields: &mut Value, subject: &X509Name, key: &SubjectPublicKeyInfo) {
    fields["Subject"] = name(subject);
    fields["RawSubject"] = bytes(subject.as_raw());
    fields["RawSubjectPublicKeyInfo"] = bytes(key.raw);
    fields["PublicKeyAlgorithm"] = match key.algorithm.algorithm.to_id_string().as_str() {
        "1.2.840.113549.1.1.1" => 1,
        "1.2.840.10040.4.1" => 2,
        "1.2.840.10045.2.1" => 3,
        "1.3.101.112" => 4,
        _ => 0,
    }
    .into();
    fields["PublicKey"] = match key.parsed() {
        Ok(PublicKey::RSA(key)) => {
            json!({"N": BigUint::from_bytes_be(key.modulus).to_string(), "E": key.try_exponent().ok()})
        }
        _ => Value::Null,
    };
}

fn add_signature(fields: &mut Value, algorithm: &AlgorithmIdentifier, signature: &[u8]) {
    let id = algorithm.algorithm.to_id_string();
    fields["Signature"] = bytes(signature);
    fields["SignatureAlgorithm"] = SIGNATURES.iter().find(|(known, _)| *known == id).map_or(0, |(_, it)| *it).into();
}

fn add_extensions(fields: &mut Value, extensions: &[X509Extension]) {
    for key in ["Extensions", "DNSNames", "EmailAddresses", "IPAddresses", "URIs"] {
        fields[key] = Value::Null;
    }
    for extension in extensions {
        let raw = json!({"Id": oid(&extension.oid), "Critical": extension.critical, "Value": bytes(extension.value)});
        append(&mut fields["Extensions"], raw);
        let ParsedExtension::SubjectAlternativeName(names) = extension.parsed_extension() else { continue };
        for name in &names.general_names {
            match name {
                GeneralName::DNSName(name) => append(&mut fields["DNSNames"], *name),
                GeneralName::RFC822Name(address) => append(&mut fields["EmailAddresses"], *address),
                GeneralName::IPAddress(octets) => append(&mut fields["IPAddresses"], address(octets)),
                GeneralName::URI(text) => append(&mut fields["URIs"], uri(text)),
                _ => {}
            }
        }
    }
}

/// The extensions that Go reads only in a certificate.
fn add_usage(fields: &mut Value, extension: &ParsedExtension) {
    match extension {
        ParsedExtension::BasicConstraints(constraints) => {
            fields["BasicConstraintsValid"] = true.into();
            fields["IsCA"] = constraints.ca.into();
            fields["MaxPathLen"] = constraints.path_len_constraint.map_or(-1, i64::from).into();
            fields["MaxPathLenZero"] = (constraints.path_len_constraint == Some(0)).into();
        }
        ParsedExtension::KeyUsage(usage) => fields["KeyUsage"] = usage.flags.into(),
        ParsedExtension::ExtendedKeyUsage(usage) => {
            let uses = [
                (0, usage.any),
                (1, usage.server_auth),
                (2, usage.client_auth),
                (3, usage.code_signing),
                (4, usage.email_protection),
                (8, usage.time_stamping),
                (9, usage.ocsp_signing),
            ];
            uses.into_iter().filter(|(_, has)| *has).for_each(|(number, _)| append(&mut fields["ExtKeyUsage"], number));
        }
        ParsedExtension::SubjectKeyIdentifier(id) => fields["SubjectKeyId"] = bytes(id.0),
        ParsedExtension::AuthorityKeyIdentifier(authority) => {
            fields["AuthorityKeyId"] = authority.key_identifier.as_ref().map(|id| bytes(id.0)).into();
        }
        ParsedExtension::AuthorityInfoAccess(access) => {
            for description in &access.accessdescs {
                match (description.access_method.to_id_string().as_str(), &description.access_location) {
                    ("1.3.6.1.5.5.7.48.1", GeneralName::URI(url)) => append(&mut fields["OCSPServer"], *url),
                    ("1.3.6.1.5.5.7.48.2", GeneralName::URI(url)) => append(&mut fields["IssuingCertificateURL"], *url),
                    _ => {}
                }
            }
        }
        ParsedExtension::CRLDistributionPoints(points) => {
            for point in points.iter() {
                let Some(DistributionPointName::FullName(names)) = &point.distribution_point else { continue };
                for name in names {
                    if let GeneralName::URI(url) = name {
                        append(&mut fields["CRLDistributionPoints"], *url);
                    }
                }
            }
        }
        ParsedExtension::CertificatePolicies(policies) => {
            policies.iter().for_each(|policy| append(&mut fields["PolicyIdentifiers"], oid(&policy.policy_id)));
        }
        _ => {}
    }
}

fn name(name: &X509Name) -> Value {
    let mut fields = json!({"CommonName": "", "SerialNumber": "", "Names": null, "ExtraNames": null});
    NAME_LISTS.iter().for_each(|(key, _)| fields[key] = Value::Null);
    for attribute in name.iter_attributes() {
        let text = String::from_utf8_lossy(attribute.as_slice());
        append(&mut fields["Names"], json!({"Type": oid(attribute.attr_type()), "Value": text}));
        let id = attribute.attr_type().to_id_string();
        match (id.as_str(), NAME_LISTS.iter().find(|(_, known)| *known == id)) {
            ("2.5.4.3", _) => fields["CommonName"] = text.into(),
            ("2.5.4.5", _) => fields["SerialNumber"] = text.into(),
            (_, Some((key, _))) => append(&mut fields[key], text),
            _ => {}
        }
    }
    fields
}

/// An empty list is null in Go.
fn append(list: &mut Value, item: impl Into<Value>) {
    match list {
        Value::Array(items) => items.push(item.into()),
        _ => *list = Value::Array(vec![item.into()]),
    }
}

fn bytes(bytes: &[u8]) -> Value {
    BASE64.encode(bytes).into()
}

fn oid(oid: &Oid) -> Value {
    oid.iter().into_iter().flatten().collect()
}

fn address(octets: &[u8]) -> Option<String> {
    let four = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    Some(four.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()?.to_string())
}

fn uri(text: &str) -> Value {
    let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest.split_once(':').unwrap_or(("", rest));
    let (opaque, located) = rest.strip_prefix("//").map_or((rest, ""), |located| ("", located));
    let (authority, path) = located.split_at(located.find('/').unwrap_or(located.len()));
    let host = authority.rsplit('@').next();
    json!({"Scheme": scheme, "Opaque": opaque, "Host": host, "Path": path, "RawQuery": query, "Fragment": fragment})
}
