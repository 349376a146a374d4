//! IP addresses and CIDR ranges.

use crate::language::Declarations;

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.type_name("net.IP");
    declarations.type_name("net.CIDR");
    for signature in [
        "ip(string) -> net.IP",
        "isIP(string) -> bool",
        "ip.isCanonical(string) -> bool",
        "string(net.IP) -> string",
        "net.IP::family() -> int",
        "net.IP::isGlobalUnicast() -> bool",
        "net.IP::isLinkLocalMulticast() -> bool",
        "net.IP::isLinkLocalUnicast() -> bool",
        "net.IP::isLoopback() -> bool",
        "net.IP::isUnspecified() -> bool",
        "cidr(string) -> net.CIDR",
        "isCIDR(string) -> bool",
        "string(net.CIDR) -> string",
        "net.CIDR::containsCIDR(net.CIDR) -> bool",
        "net.CIDR::containsCIDR(string) -> bool",
        "net.CIDR::containsIP(net.IP) -> bool",
        "net.CIDR::containsIP(string) -> bool",
        "net.CIDR::ip() -> net.IP",
        "net.CIDR::masked() -> net.CIDR",
        "net.CIDR::prefixLength() -> int",
    ] {
        declarations.standard(signature);
    }
}
