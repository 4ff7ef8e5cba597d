use super::*;

#[test]
fn only_merged_folders_are_aliases() {
    assert_eq!(canonical(b"./bin//sleep"), b"/usr/bin/sleep");
    assert_eq!(canonical(b"/usr/bin/sleep"), b"/usr/bin/sleep");
    assert_eq!(canonical(b"/binary/sleep"), b"/binary/sleep");
    assert_eq!(canonical(b"/share/x"), b"/share/x");
    assert_eq!(
        spellings(b"/usr/lib64/ld.so"),
        [b"/usr/lib64/ld.so".to_vec(), b"/lib64/ld.so".to_vec()]
    );
    assert_eq!(spellings(b"/usr/libexec/x").len(), 1);
}

#[test]
fn a_suffix_stays_in_its_folder() {
    assert!(only_adds_suffix(
        b"/usr/bin/pg_config",
        b"/usr/bin/pg_config.libpq-dev"
    ));
    assert!(!only_adds_suffix(b"/usr/bin/a", b"/usr/bin/a.d/b"));
    assert!(!only_adds_suffix(b"/usr/bin/a", b"/usr/bin/ab"));
}
