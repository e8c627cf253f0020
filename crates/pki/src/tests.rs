use super::*;

const DAY: Duration = Duration::from_secs(24 * 3600);
const SUBJECT: &[(DnType, &str)] = &[(DnType::OrganizationName, "os:admin")];

fn authority() -> Pair {
    new_authority(Algorithm::Ed25519, &[(DnType::CommonName, "ca")]).unwrap()
}

#[test]
fn each_key_has_the_label_that_talos_wants_and_reads_back() {
    for (algorithm, label) in
        [(Algorithm::Ed25519, "ED25519"), (Algorithm::P256, "EC"), (Algorithm::Rsa4096, "RSA")]
    {
        let key = new_key(algorithm).unwrap();
        assert!(key.expose_secret().starts_with(&format!("-----BEGIN {label} PRIVATE KEY-----\n")));
        read_key(key.expose_secret()).unwrap();
    }
}

#[test]
fn a_client_certificate_is_for_clients_only_and_lasts_as_asked() {
    let start = SystemTime::UNIX_EPOCH + 20_000 * DAY;
    let client =
        issue_client(&authority(), Algorithm::P256, SUBJECT, (start, start + DAY)).unwrap();
    assert_eq!(certificate_validity(&client.certificate).unwrap(), (start, start + DAY));
    let der = der(&client.certificate).unwrap();
    let issued = certificate(&der).unwrap();
    assert_eq!(issued.subject().to_string(), "O=os:admin");
    assert_eq!(issued.issuer().to_string(), "CN=ca");
    let usage = issued.extended_key_usage().unwrap().unwrap().value;
    assert!(usage.client_auth && !usage.server_auth && !issued.is_ca());
}

#[test]
fn only_an_authority_with_its_own_key_issues() {
    let (ca, validity) = (authority(), from_now(DAY).unwrap());
    let issue = |ca: &Pair, validity| issue_client(ca, Algorithm::P256, SUBJECT, validity);
    for (ca, validity, expected) in [
        (issue(&ca, validity).unwrap(), validity, "is not a CA's"),
        (Pair { key: authority().key, ..ca.clone() }, validity, "does not belong"),
        (Pair { key: "hunter2".into(), ..ca.clone() }, validity, "expected a PEM block"),
        (ca.clone(), (validity.1, validity.0), "must end after it starts"),
    ] {
        let Error { kind, message, .. } = issue(&ca, validity).unwrap_err();
        assert_eq!(kind, Kind::Invalid);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
    assert!(from_now(Duration::MAX).is_err());
}

#[test]
fn tidying_undoes_what_an_editor_and_a_heredoc_add() {
    let clean = authority().certificate;
    assert_eq!(tidy(&format!("\u{feff}  {}", clean.replace('\n', "\r\n  "))), clean);
}

#[test]
fn renewal_is_due_within_the_window_but_not_before_the_last_third() {
    let (ca, now) = (authority(), SystemTime::now());
    for (days_past, days_left, is_due) in
        [(300, 31, false), (300, 29, true), (5, 4, false), (7, 2, true)]
    {
        let validity = (now - days_past * DAY, now + days_left * DAY);
        let client = issue_client(&ca, Algorithm::P256, SUBJECT, validity).unwrap();
        assert_eq!(renewal::is_due(&client.certificate, renewal::USUAL_WINDOW), is_due);
    }
    assert!(renewal::is_due("unreadable", Duration::ZERO));
}
