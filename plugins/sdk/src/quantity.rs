//! Amounts of resources, such as `250m` and `1.5Gi`.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    iter::Sum,
    ops::{Add, Mul, Neg, Sub},
    str::FromStr,
};

use num_bigint::{BigInt, BigUint, Sign};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;

/// Each is 1,024 times the one before.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Each is 1,000 times the one before.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANOS_IN_ONE: u32 = 1_000_000_000;
/// The limit on the length and on the exponent, so that `1e999999999` can't use up a call's time.
const MAX_DIGITS: usize = 1024;

/// An exact amount, read as Kubernetes reads it. Two are equal if their amounts are, however they are written.
///
/// ```
/// use reeve_sdk::Quantity;
///
/// let total: Quantity = ["1Gi", "512Mi"].iter().map(|text| text.parse::<Quantity>().unwrap()).sum();
/// assert!(total > "1.5G".parse().unwrap());
/// assert_eq!(total.to_string(), "1536Mi");
/// ```
#[derive(Clone, Default)]
pub struct Quantity {
    nanos: BigInt,
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Format {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantityError {
    Format,
    Suffix,
    OutOfRange,
}

impl Quantity {
    /// Reads a field of a manifest, which may be a string or a number.
    pub fn of(value: &Value) -> Result<Self, QuantityError> {
        match value {
            Value::String(text) => text.trim_matches(' ').parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(QuantityError::Format),
        }
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> i32 {
        self.nanos.sign().cmp(&Sign::NoSign) as i32
    }

    /// None unless it is a whole number that fits.
    pub fn to_i64(&self) -> Option<i64> {
        self.ceil().filter(|_| divides(NANOS_IN_ONE, &self.nanos))
    }

    /// Rounded away from zero, such as to whole bytes. None if it doesn't fit.
    pub fn ceil(&self) -> Option<i64> {
        self.in_units_of(NANOS_IN_ONE)
    }

    /// In thousandths, such as millicores, rounded away from zero. None if it doesn't fit.
    pub fn millis(&self) -> Option<i64> {
        self.in_units_of(NANOS_IN_ONE / 1000)
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        format!("{}e-9", self.nanos).parse().unwrap_or(f64::NAN)
    }

    fn in_units_of(&self, nanos: u32) -> Option<i64> {
        let units = divide_up(self.nanos.magnitude(), &nanos.into());
        BigInt::from_biguint(self.nanos.sign(), units).try_into().ok()
    }
}

fn divides(divisor: u32, number: &BigInt) -> bool {
    (number % divisor).sign() == Sign::NoSign
}

fn divide_up(number: &BigUint, divisor: &BigUint) -> BigUint {
    (number + divisor - 1u32) / divisor
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.len() > MAX_DIGITS {
            return Err(QuantityError::OutOfRange);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (format, power) = read_suffix(suffix)?;

        // Kubernetes reads `Mi` and `+` as zero, but not with the largest and smallest suffixes.
        let needs_digits = if format == Format::Binary { power >= 50 } else { power < -9 };
        if text.is_empty() || (whole.is_empty() && fraction.is_empty() && needs_digits) {
            return Err(QuantityError::Format);
        }

        let mut nanos: BigUint = ["0", whole, fraction].concat().parse().map_err(|_| QuantityError::Format)?;
        let mut exponent = 9 - fraction.len() as i32;
        match format {
            Format::Binary => nanos <<= power,
            _ => exponent += power,
        }
        let scale = BigUint::from(10u32).pow(exponent.unsigned_abs());
        nanos = if exponent < 0 { divide_up(&nanos, &scale) } else { nanos * scale };
        if format == Format::Binary {
            nanos = nanos.min(BigUint::from(i64::MAX as u64) * NANOS_IN_ONE);
        }
        let sign = if text.starts_with('-') { Sign::Minus } else { Sign::Plus };
        Ok(Self { nanos: BigInt::from_biguint(sign, nanos), format })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The format, and the power of 2 if that is binary, or else of 10.
fn read_suffix(suffix: &str) -> Result<(Format, i32), QuantityError> {
    if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
        return Ok((Format::Decimal, step as i32 * 3 - 9));
    }
    if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
        return Ok((Format::Binary, step as i32 * 10));
    }
    let (letters, number) = suffix.split_at(suffix.bytes().take_while(|c| b"eEinumkKMGTP".contains(c)).count());
    let (digits, rest) = split_digits(number.strip_prefix(['+', '-']).unwrap_or(number));
    if !rest.is_empty() {
        return Err(QuantityError::Format);
    }
    if !matches!(letters, "e" | "E") || digits.is_empty() {
        return Err(QuantityError::Suffix);
    }
    let power = number.parse().ok().filter(|power: &i32| power.unsigned_abs() as usize <= MAX_DIGITS);
    Ok((Format::Exponent, power.ok_or(QuantityError::OutOfRange)?))
}

/// Kubernetes' canonical form: a whole number, with the largest suffix of its sort that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sign() == 0 {
            return f.write_str("0");
        }
        let whole = &self.nanos / NANOS_IN_ONE;
        if self.format == Format::Binary && divides(NANOS_IN_ONE, &self.nanos) && *whole.magnitude() >= 1024u32.into() {
            let (number, step) = factor_out(1024, whole, BINARY.len() - 1);
            return write!(f, "{number}{}", BINARY[step]);
        }
        let (number, step) = factor_out(1000, self.nanos.clone(), usize::MAX);
        match DECIMAL.get(step).filter(|suffix| self.format != Format::Exponent || suffix.is_empty()) {
            Some(suffix) => write!(f, "{number}{suffix}"),
            None => write!(f, "{number}e{}", step as i64 * 3 - 9),
        }
    }
}

/// Divides by the factor as often as that is exact, up to `most` times, and says how often.
fn factor_out(factor: u32, mut number: BigInt, most: usize) -> (BigInt, usize) {
    let mut times = 0;
    while times < most && divides(factor, &number) {
        number /= factor;
        times += 1;
    }
    (number, times)
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { nanos: BigInt::from(number) * NANOS_IN_ONE, format: Format::Decimal }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

/// The sum is written as the first term is, unless that is zero.
impl Add for &Quantity {
    type Output = Quantity;

    fn add(self, other: Self) -> Quantity {
        let format = if self.sign() == 0 { other.format } else { self.format };
        Quantity { nanos: &self.nanos + &other.nanos, format }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        &self + &other
    }
}

impl Sub for &Quantity {
    type Output = Quantity;

    fn sub(self, other: Self) -> Quantity {
        self.clone() - other.clone()
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self { nanos: -self.nanos, ..self }
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self { nanos: self.nanos * times, ..self }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl fmt::Display for QuantityError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Format => "a quantity is a number with an optional suffix, such as 250m or 5Gi",
            Self::Suffix => "a quantity's suffix is one of n, u, m, k, M, G, T, P, E, Ki to Ei, or an exponent",
            Self::OutOfRange => "a quantity's length and its exponent are at most 1024",
        })
    }
}

impl std::error::Error for QuantityError {}
