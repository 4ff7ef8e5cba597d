use super::*;

fn obstacle(reason: Reason) -> Obstacle {
    Obstacle::new(reason, None)
}

fn facts(on_disk: OnDisk, pin: PinMatch) -> Facts {
    Facts {
        on_disk,
        in_lists: InLists::Nothing,
        pin,
        in_memory: InMemory::NoDifference,
        forbidden_mode: None,
        is_required: true,
    }
}

/// The status or the reason, with "blocks" or "excused" after it.
fn decided(facts: Facts, excused: &[Reason]) -> String {
    let decision = decide(facts, |reason| excused.contains(&reason).then_some(()));
    let state = decision
        .obstacle
        .map_or(decision.status.name(), |obstacle| obstacle.reason.name());
    let words = [
        Some(state),
        decision.excuse.map(|()| "excused"),
        decision.is_blocking.then_some("blocks"),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

const PINS: [PinMatch; 3] = [PinMatch::None, PinMatch::HashOnly, PinMatch::HashAndPath];

const ON_DISK: [fn() -> OnDisk; 5] = [
    || OnDisk::Confirmed(Confirmed::assumed(Strength::Signed)),
    || OnDisk::Confirmed(Confirmed::assumed(Strength::Stale)),
    || OnDisk::Contradicted,
    || OnDisk::Undecided(obstacle(Reason::EvidenceMissing)),
    || OnDisk::Unsigned(obstacle(Reason::NotPackaged)),
];

fn table(decide: impl Fn(Facts) -> String) -> [[String; 3]; 5] {
    ON_DISK.map(|on_disk| PINS.map(|pin| decide(facts(on_disk(), pin))))
}

#[test]
fn bytes_against_pins() {
    assert_eq!(
        table(|facts| decided(facts, &[])),
        [
            ["verified", "verified", "verified"],
            ["verified blocks", "verified", "verified"],
            ["mismatch blocks", "mismatch blocks", "pinned"],
            [
                "evidence-missing blocks",
                "evidence-missing blocks",
                "pinned"
            ],
            ["not-packaged blocks", "pinned", "pinned"],
        ]
    );
}

#[test]
fn an_excuse_covers_neither_a_mismatch_nor_stale_metadata() {
    assert_eq!(
        table(|facts| decided(facts, Reason::ALL)),
        [
            ["verified", "verified", "verified"],
            ["verified blocks", "verified", "verified"],
            ["mismatch blocks", "mismatch blocks", "pinned"],
            [
                "evidence-missing excused",
                "evidence-missing excused",
                "pinned"
            ],
            ["not-packaged excused", "pinned", "pinned"],
        ]
    );
}

#[test]
fn only_a_mismatch_blocks_if_the_file_is_not_required() {
    let results = table(|facts| {
        decided(
            Facts {
                is_required: false,
                ..facts
            },
            &[],
        )
    });
    let blocking: Vec<_> = results
        .iter()
        .flatten()
        .filter(|result| result.ends_with("blocks"))
        .collect();
    assert_eq!(blocking, ["mismatch blocks"; 2]);
}

#[test]
fn nothing_overrides_code_that_differs_in_memory() {
    let results = table(|facts| {
        decided(
            Facts {
                in_memory: InMemory::Differs,
                is_required: false,
                ..facts
            },
            Reason::ALL,
        )
    });
    assert!(
        results
            .iter()
            .flatten()
            .all(|result| result == "mismatch blocks")
    );
}

#[test]
fn every_obstacle_needs_an_excuse_of_its_own() {
    let hindered = |pin| Facts {
        in_memory: InMemory::Explained(obstacle(Reason::Breakpoint)),
        forbidden_mode: Some(obstacle(Reason::ModeChanged)),
        is_required: false,
        ..facts(OnDisk::Unsigned(obstacle(Reason::NotPackaged)), pin)
    };
    let all = [Reason::Breakpoint, Reason::ModeChanged, Reason::NotPackaged];
    for (pin, excuses, expected) in [
        (PinMatch::None, 0, "breakpoint blocks"),
        (PinMatch::None, 1, "mode-changed blocks"),
        (PinMatch::None, 2, "not-packaged blocks"),
        (PinMatch::None, 3, "breakpoint excused"),
        (PinMatch::HashAndPath, 1, "mode-changed blocks"),
        (PinMatch::HashAndPath, 2, "breakpoint excused"),
    ] {
        assert_eq!(decided(hindered(pin), &all[..excuses]), expected);
    }
}

#[test]
fn an_excused_breakpoint_does_not_make_stale_metadata_current() {
    let stale = Facts {
        in_memory: InMemory::Explained(obstacle(Reason::Breakpoint)),
        ..facts(
            OnDisk::Confirmed(Confirmed::assumed(Strength::Stale)),
            PinMatch::None,
        )
    };
    assert_eq!(decided(stale, Reason::ALL), "breakpoint excused blocks");
}

#[test]
fn a_list_fills_in_where_no_archive_speaks_and_overrides_no_contradiction() {
    let listed = |in_lists| table(|facts| decided(Facts { in_lists, ..facts }, Reason::ALL));
    assert_eq!(
        listed(InLists::SameHash),
        [
            ["verified", "verified", "verified"],
            ["verified blocks", "verified", "verified"],
            ["mismatch blocks", "mismatch blocks", "pinned"],
            ["locked", "locked", "locked"],
            ["locked", "locked", "locked"],
        ]
    );
    assert_eq!(
        listed(InLists::OtherHash),
        [["mismatch blocks", "mismatch blocks", "pinned"]; 5]
    );
}

#[test]
fn a_locked_member_is_never_verified() {
    let locked = |pin| facts(OnDisk::Confirmed(Confirmed::assumed(Strength::Locked)), pin);
    assert_eq!(PINS.map(|pin| decided(locked(pin), &[])), ["locked"; 3]);
}
