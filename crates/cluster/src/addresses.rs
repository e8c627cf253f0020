//! The addresses that a pool's machines may take.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4AddrRange;
use slipway_kubernetes::Claim;

const CLAIM_PREFIX: &str = "slipway-address-";
const MOST_ADDRESSES: u64 = 1 << 16;

/// Such as `192.0.2.11-192.0.2.19, 192.0.2.30`. They are kept in order, and do not overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressRanges(Vec<(Ipv4Addr, Ipv4Addr)>);

impl AddressRanges {
    pub fn iter(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.0.iter().flat_map(|(first, last)| Ipv4AddrRange::new(*first, *last))
    }

    pub fn contains(&self, address: Ipv4Addr) -> bool {
        self.0.iter().any(|(first, last)| (*first..=*last).contains(&address))
    }
}

impl FromIterator<Ipv4Addr> for AddressRanges {
    fn from_iter<I: IntoIterator<Item = Ipv4Addr>>(addresses: I) -> Self {
        let mut ranges: Vec<(Ipv4Addr, Ipv4Addr)> = Vec::new();
        for address in std::collections::BTreeSet::from_iter(addresses) {
            match ranges.last_mut() {
                Some((_, last)) if last.to_bits() + 1 == address.to_bits() => *last = address,
                _ => ranges.push((address, address)),
            }
        }
        Self(ranges)
    }
}

impl FromStr for AddressRanges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = |part: &str| {
            part.trim().parse::<Ipv4Addr>().map_err(|_| {
                format!(
                    "{:?} is not an IPv4 address. Write each range in full, as in \
                     \"192.0.2.11-192.0.2.99\", with commas between ranges.",
                    part.trim()
                )
            })
        };
        let mut ranges = Vec::new();
        let text = text.trim().trim_end_matches(',');
        for range in text.split(',').filter(|_| !text.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (address(first)?, address(last)?);
            if last < first {
                return Err(format!("The range {first}-{last} ends before it starts."));
            }
            ranges.push((first, last));
        }
        ranges.sort();
        if let Some(pair) = ranges.windows(2).find(|pair| pair[1].0 <= pair[0].1) {
            return Err(format!("{} is in two of the ranges.", pair[1].0));
        }
        let size =
            |(first, last): &(Ipv4Addr, Ipv4Addr)| u64::from(last.to_bits() - first.to_bits()) + 1;
        if ranges.iter().map(size).sum::<u64>() > MOST_ADDRESSES {
            return Err(format!("The ranges may hold at most {MOST_ADDRESSES} addresses."));
        }
        Ok(Self(ranges))
    }
}

impl fmt::Display for AddressRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |(first, last): &(Ipv4Addr, Ipv4Addr)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(range)).join(","))
    }
}

pub(crate) fn claim_of(address: Ipv4Addr, node: &str) -> Claim {
    Claim { name: format!("{CLAIM_PREFIX}{address}"), holder: node.into() }
}

pub(crate) fn claimed_address(claim: &Claim) -> Option<Ipv4Addr> {
    claim.name.strip_prefix(CLAIM_PREFIX)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_people_type_them() {
        for text in [
            "192.0.2.9,192.0.2.11-192.0.2.12",
            " 192.0.2.11 - 192.0.2.12 ,\r\n\t192.0.2.9,\n",
            "192.0.2.9-192.0.2.9,\u{a0}192.0.2.11-192.0.2.12",
        ] {
            let ranges: AddressRanges = text.parse().unwrap();
            assert_eq!(ranges.to_string(), "192.0.2.9,192.0.2.11-192.0.2.12");
            assert_eq!(Vec::from_iter(ranges.iter().map(|it| it.octets()[3])), [9, 11, 12]);
        }
    }

    #[test]
    fn any_set_of_addresses_is_written_as_ranges_and_read_back() {
        for (numbers, text) in
            [(&[][..], ""), (&[12, 9, 11, 12], "192.0.2.9,192.0.2.11-192.0.2.12")]
        {
            let ranges =
                AddressRanges::from_iter(numbers.iter().map(|it| Ipv4Addr::new(192, 0, 2, *it)));
            assert_eq!((ranges.to_string(), text.parse()), (text.into(), Ok(ranges)));
        }
    }

    #[test]
    fn a_bad_range_names_its_fault() {
        for (text, fault) in [
            ("192.0.2.9,,192.0.2.11", "\"\" is not an IPv4 address"),
            ("192.0.2.11-99", "\"99\" is not"),
            ("192.0.2.0/24", "Write each range in full"),
            ("2001:db8::1-2001:db8::9", "not an IPv4 address"),
            ("192.0.2.9-192.0.2.1", "ends before it starts"),
            ("192.0.2.1-192.0.2.9,192.0.2.9", "192.0.2.9 is in two"),
            ("0.0.0.0-255.255.255.255", "at most 65536"),
        ] {
            let error = text.parse::<AddressRanges>().unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }
}
