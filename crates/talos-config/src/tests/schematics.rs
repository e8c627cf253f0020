use crate::Schematic;

/// The expected IDs are those in the Image Factory's own tests and in Talos' guides.
#[test]
fn ids_are_the_factorys() {
    for (id, texts) in [
        (
            "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba",
            &["", "{}", "customization:", "customization: {meta: [], bootloader: none}"][..],
        ),
        (
            "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c",
            &[
                "\"customization\":\r\n  \"extraKernelArgs\":\r\n  - \"noapic\"\r\n  - nolapic # b\r\n",
            ],
        ),
        (
            "d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f",
            &["customization: {meta: [{value: foo, key: 0xa}]}"],
        ),
        (
            "fa8e05f142a851d3ee568eb0a8e5841eaf6b0ebc8df9a63df16ac5ed2c04f3e6",
            &["customization: {secureboot: {includeWellKnownCertificates: yes}}"],
        ),
        (
            "92833e9ddd9bb9e11b2464fa5525429f01866306d52ebd882ee08d7918f6d1ea",
            &["customization: {diskImage: {sectorSize: 4096}}"],
        ),
        (
            "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9",
            &["overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}"],
        ),
        (
            "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515",
            &[
                "customization: {systemExtensions: {officialExtensions: [siderolabs/qemu-guest-agent]}}",
            ],
        ),
    ] {
        for text in texts {
            let schematic = Schematic::parse(text).unwrap();
            assert_eq!(schematic.id(), id, "{text}");
            assert_eq!(Schematic::parse(schematic.canonical_text()).unwrap(), schematic);
        }
    }
}

#[test]
fn odd_strings_are_quoted_and_lists_keep_their_order() {
    let schematic =
        Schematic::parse("customization: {extraKernelArgs: [z, -console, 'a: b', 1.10, on]}")
            .unwrap();
    let items = ["z", "-console", "'a: b'", "\"1.10\"", "\"on\""]
        .map(|item| format!("        - {item}\n"))
        .concat();
    assert_eq!(
        schematic.canonical_text(),
        format!("customization:\n    extraKernelArgs:\n{items}")
    );
}

#[test]
fn mistakes_are_refused() {
    for (text, expected) in [
        ("customisation: {}", "line 1: customisation: unknown key; did you mean `customization`?"),
        (
            "customization:\n  meta: [{key: 256}]",
            "line 2: customization.meta[0].key: expected a whole number from 0 to 255, without quotes",
        ),
        ("owner: a\n---\nowner: b", "line 3: expected one YAML document, but a second starts here"),
    ] {
        assert_eq!(Schematic::parse(text).unwrap_err().to_string(), expected);
    }
}
