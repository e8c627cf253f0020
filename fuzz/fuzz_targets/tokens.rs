#![cfg_attr(feature = "libfuzzer", no_main)]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    slipway_fuzz::tokens(input);
});

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    panic!("run `make fuzz`");
}
