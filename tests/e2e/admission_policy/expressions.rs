//! Random CEL expressions over `object.spec`. Most are well typed, and some fail when they are evaluated.

use fastrand::Rng;

/// For each type, its constants and then its compound forms, in which `<TYPE>` is a further expression.
/// What follows `?` in a literal is never dynamic, since the API server panics when it compiles that.
const GRAMMAR: [(&str, &str, &str); 11] = [
    (
        "bool",
        "true ; false ; has($s) ; has($zz) ; has($m.a) ; has($n.a)",
        "<bool> && <bool> ; <bool> || <bool> ; !<bool> ; <int> < <int> ; <int> >= <double> ; <string> <= <string> ; \
         <dyn> == <any> ; <string> != <string> ; <ints> == <ints> ; <map> == <map> ; <dyn> > <any> ; <int> in <ints> ; \
         <string> in <map> ; <any> in <dyn> ; <ints>.all(x, x < <int>) ; <strings>.exists(x, <map>[x] == 1) ; \
         <dyn>.exists(x, x == <any>) ; <ints>.exists_one(x, x == <int>) ; <ints>.all(i, x, x > i) ; \
         <optional>.hasValue() ; <string>.startsWith(<string>) ; <string>.contains(<string>) ; \
         <string>.matches('^[a-c]+\\\\d*$$') ; sets.contains(<ints>, <ints>) ; sets.intersects(<strings>, <strings>) ; \
         <ints>.isSorted() ; isQuantity(<string>) ; <quantity>.isLessThan(<quantity>) ; <quantity>.isInteger() ; \
         isURL(<string>) ; isIP(<string>) ; isSemver(<string>, <bool>) ; type(<any>) == string ; has(<dyn>.a) ; \
         <duration> < <duration> ; format.dns1123Label().validate(<string>).hasValue() ; bool(<string>)",
    ),
    (
        "int",
        "0 ; 1 ; 2 ; -3 ; 9223372036854775807",
        "<int> + <int> ; <int> - <int> ; <int> * <int> ; <int> / <int> ; <int> % <int> ; -<int> ; size(<string>) ; \
         <dyn>.size() ; size(<map>) ; int(<string>) ; int(<double>) ; int(<dyn>) ; <ints>[<int>] ; <ints>.sum() ; \
         <ints>.min() ; <ints>.max() ; <ints>.indexOf(<int>) ; <string>.indexOf(<string>) ; <map>[<string>] ; <map>.a ; \
         <string>.lastIndexOf(<string>, <int>) ; <optional>.orValue(<int>) ; <optional>.value() ; sign(<quantity>) ; \
         <quantity>.compareTo(<quantity>) ; <quantity>.asInteger() ; <duration>.getMinutes() ; int(uint(<int>)) ; \
         (timestamp('2024-02-28T23:00:00+01:00') + <duration>).getDate()",
    ),
    (
        "double",
        "0.0 ; 1.5 ; -2.25 ; 1e21",
        "<double> + <double> ; <double> * <double> ; <double> / <double> ; double(<int>) ; double(<string>) ; \
         [<double>, <double>].max() ; quantity('250m').asApproximateFloat()",
    ),
    (
        "string",
        "'' ; 'a' ; 'b' ; 'abc1' ; 'é,B' ; '12' ; '-1.5' ; '1Gi' ; '1h' ; 'true' ; '10.0.0.1' ; 'https://a:1/b?c=d'",
        "<string> + <string> ; string(<any>) ; string(<double>) ; <string>.substring(<int>) ; <string>.charAt(<int>) ; \
         <string>.replace(<string>, <string>) ; <string>.upperAscii() ; <string>.trim() ; <strings>.join(<string>) ; \
         <strings>[<int>] ; <string>.find('[a-z]+') ; '%s'.format([<any>]) ; '%d/%.1f'.format([<int>, <double>]) ; \
         url(<string>).getHost() ; strings.quote(<string>) ; string(<duration>) ; <dyn>.?b.orValue(<string>)",
    ),
    (
        "ints",
        "[] ; [1] ; [3, 1, 2]",
        "[<int>, <int>] ; <ints> + <ints> ; <ints>.filter(x, x > <int>) ; <ints>.map(x, x * <int>) ; \
         <strings>.map(x, size(x)) ; <ints>.map(x, <bool>, x) ; <ints>.transformList(i, x, i + x) ; [?optional.ofNonZeroValue(size(<string>))]",
    ),
    ("strings", "['a'] ; ['b', 'a']", "[<string>, <string>] ; <string>.split(<string>) ; <string>.findAll('\\\\w')"),
    (
        "map",
        "{} ; {'a': 1} ; {'a': 2, 'b': 1}",
        "{<string>: <int>} ; {?'a': optional.ofNonZeroValue(size(<string>))} ; <map>.transformMap(k, v, v + 1) ; \
         <strings>.transformMapEntry(i, x, {x: i})",
    ),
    (
        "optional",
        "optional.none() ; optional.of(1) ; $m.?a ; $m.?zz",
        "<map>.?a ; <map>[?<string>] ; <ints>[?<int>] ; <optional>.or(<optional>) ; <optional>.optMap(x, x + <int>) ; \
         optional.ofNonZeroValue(<int>) ; <ints>.first() ; <optional>.optFlatMap(x, <ints>[?x])",
    ),
    (
        "quantity",
        "quantity('1Gi') ; quantity('500m') ; quantity('1.5k') ; quantity('0')",
        "quantity(<string>) ; <quantity>.add(<quantity>) ; <quantity>.sub(<int>)",
    ),
    ("duration", "duration('90s') ; duration('-1h')", "duration(<string>) ; <duration> + <duration>"),
    (
        "dyn",
        "$s ; $n ; $i ; $d ; $t ; $l ; $e ; $ls ; $zz ; $m.b",
        "dyn(<int>) ; dyn(<string>) ; <dyn>[<int>] ; <dyn>.a ; <dyn> + <dyn> ; $m[<string>] ; <dyn>.orValue(<any>)",
    ),
];
/// The field of the object that stands in for a value of each type.
const FIELDS: [(&str, &str); 6] =
    [("bool", "$t"), ("int", "$i"), ("double", "$d"), ("string", "$s"), ("ints", "$l"), ("strings", "$ls")];
/// The types that can be printed, and that `<any>` chooses among.
const PRINTABLE: [&str; 8] = ["bool", "bool", "int", "double", "string", "ints", "strings", "dyn"];

pub(super) fn generate(rng: &mut Rng) -> String {
    let of_type = rng.choice(["any", "any", "any", "map", "optional"]).unwrap();
    let parts: Vec<_> = expression(rng, of_type, 3).split("$$").map(|it| it.replace('$', "object.spec.")).collect();
    parts.join("$")
}

fn expression(rng: &mut Rng, of_type: &str, depth: u32) -> String {
    let of_type = if of_type == "any" || rng.u32(..80) == 0 { rng.choice(PRINTABLE).unwrap() } else { of_type };
    let (_, constants, forms) = GRAMMAR.iter().find(|(name, ..)| *name == of_type).unwrap();
    let one_of = |rng: &mut Rng, choices: &'static str| rng.choice(Vec::from_iter(choices.split(" ; "))).unwrap();
    if depth == 0 || rng.u32(..4) < 3 - depth {
        let field = FIELDS.iter().find(|(name, _)| *name == of_type).filter(|_| rng.u32(..4) == 0);
        return format!("({})", field.map_or_else(|| one_of(rng, constants), |(_, field)| field));
    }
    let mut written = one_of(rng, forms).to_owned();
    if rng.u32(..12) == 0 {
        written = format!("<bool> ? {written} : <{of_type}>");
    }
    for name in GRAMMAR.map(|(name, ..)| name).into_iter().chain(["any"]) {
        let hole = format!("<{name}>");
        while written.contains(&hole) {
            written = written.replacen(&hole, &expression(rng, name, depth - 1), 1);
        }
    }
    format!("({written})")
}
