use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use regorus::Value;

use super::{Builtin, array, array_of, delegate, items, text};
use crate::order;

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "net.cidr_is_valid" => builtin!(|cidr| Some(network(cidr).is_some().into())),
        "net.cidr_contains" | "net.cidr_overlap" => builtin!(|cidr, inner| contains(cidr, inner).map(Value::from)),
        "net.cidr_intersects" => builtin!(|left, right| {
            let (left, right) = (network(left)?, network(right)?);
            Some((left.contains(&right) || right.contains(&left)).into())
        }),
        "net.cidr_contains_matches" => builtin!(|cidrs, inners| matches(cidrs, inners)),
        "net.cidr_expand" => builtin!(|cidr| {
            let addresses = delegate("net.cidr_expand", &[network(cidr)?.to_string().into()])?;
            Some(items(&addresses)?.into_iter().cloned().collect::<BTreeSet<_>>().into())
        }),
        "net.cidr_merge" => builtin!(|addresses| {
            let networks = items(addresses)?.into_iter().map(|item| network(item).or_else(|| classful(item)));
            let networks = networks.collect::<Option<Vec<_>>>()?;
            let merged = IpNet::aggregate(&networks);
            // One that nothing was merged with stays as it was given.
            let as_given = |merged: &IpNet| *networks.iter().find(|given| given.trunc() == *merged).unwrap_or(merged);
            Some(merged.iter().map(|network| as_given(network).to_string().into()).collect::<BTreeSet<Value>>().into())
        }),
        _ => return None,
    })
}

/// `ipnet`'s own parser takes leading zeros, and Go's does not.
fn network(value: &Value) -> Option<IpNet> {
    let (address, length) = text(value)?.split_once('/')?;
    let network = IpNet::new(address.parse().ok()?, length.parse().ok().filter(|_| !length.starts_with('+'))?).ok()?;
    let network = network.trunc();
    match network.addr().to_canonical() {
        // To Go, `::ffff:10.0.0.0/104` is `10.0.0.0/8`.
        mapped if mapped != network.addr() => IpNet::new(mapped, network.prefix_len() - 96).ok(),
        _ => Some(network),
    }
}

fn address(value: &Value) -> Option<IpAddr> {
    text(value)?.parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// Go gives an IPv4 address with no prefix length that of its class.
fn classful(value: &Value) -> Option<IpNet> {
    let IpAddr::V4(address) = address(value)? else { return None };
    let length = 8 * (1 + address.octets()[0].leading_ones().min(2));
    IpNet::new(address.into(), length as u8).ok()
}

fn contains(cidr: &Value, inner: &Value) -> Option<bool> {
    Some(network(cidr)?.contains(&network(inner).or_else(|| address(inner).map(IpNet::from))?))
}

/// The keys of each pair in which the first holds the second.
fn matches(cidrs: &Value, inners: &Value) -> Option<Value> {
    let mut pairs = BTreeSet::new();
    for (cidr_key, cidr) in entries(cidrs) {
        let cidr = first(cidr)?;
        for (inner_key, inner) in entries(inners) {
            if contains(cidr, first(inner)?)? {
                pairs.insert(array_of([cidr_key.clone(), inner_key]));
            }
        }
    }
    Some(pairs.into())
}

fn entries(value: &Value) -> Vec<(Value, &Value)> {
    match value {
        Value::String(_) => vec![(value.clone(), value)],
        _ => order::entries(value),
    }
}

/// An entry may be an array that starts with the address.
fn first(entry: &Value) -> Option<&Value> {
    array(entry).map_or(text(entry).map(|_| entry), <[Value]>::first)
}
