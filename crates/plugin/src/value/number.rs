use std::fmt;
use std::str::FromStr;

use bigdecimal::{BigDecimal, ToPrimitive};

/// Far beyond any real number, and keeps `1e999999999` from being written out in full.
const LARGEST_EXPONENT: u64 = 4096;

/// A number of any size and precision, as in HCL.
#[derive(Debug, Clone)]
pub struct Number(BigDecimal);

impl Number {
    pub fn as_integer(&self) -> Option<i128> {
        self.0.is_integer().then(|| self.0.to_i128()).flatten()
    }

    pub fn nearest_float(&self) -> f64 {
        self.to_string().parse().expect("a plain decimal parses as a float")
    }

    /// The float's exact value: 0.1 becomes 0.1000000000000000055...
    pub(crate) fn from_exact_float(float: f64) -> Option<Self> {
        BigDecimal::try_from(float).ok().map(Self)
    }

    /// The shortest decimal that reads back as this float, which is what a person would type.
    pub(crate) fn from_typed_float(float: f64) -> Option<Self> {
        float.to_string().parse().ok()
    }

    pub(crate) fn as_exact_float(&self) -> Option<f64> {
        let float = self.nearest_float();
        Self::from_exact_float(float).is_some_and(|exact| exact.0 == self.0).then_some(float)
    }

    fn is_stored_as(&self, other: &Self) -> bool {
        let stored = self.as_exact_float().and_then(Self::from_typed_float);
        stored.is_some_and(|stored| stored.0 == other.0)
    }
}

/// A fraction that another provider made arrives as an exact float, but the CLI writes it to
/// state in its shortest form and holds the two equal. If we did not, every plan would differ.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
            || (!self.0.is_integer() && (self.is_stored_as(other) || other.is_stored_as(self)))
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self(integer.into())
    }
}

impl From<u64> for Number {
    fn from(integer: u64) -> Self {
        Self(integer.into())
    }
}

impl FromStr for Number {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number: BigDecimal = text.parse().map_err(|_| "not a finite number")?;
        if number.fractional_digit_count().unsigned_abs() > LARGEST_EXPONENT {
            return Err("a number with more than 4096 places");
        }
        Ok(Self(number))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.normalized().write_plain_string(f)
    }
}
