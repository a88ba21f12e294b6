use ebbway_embedded::{EmbeddedStore, OpenError};
use ebbway_sdo::{Store, conformance};
use futures::executor::block_on;

#[test]
fn scratch_store_conforms() {
    block_on(conformance::check(&EmbeddedStore::scratch().unwrap())).unwrap();
}

#[test]
fn folder_store_conforms_has_one_user_and_opens_again() {
    let folder = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(folder.path()).unwrap();
    block_on(conformance::check(&store)).unwrap();
    store.sync().unwrap();
    assert!(matches!(EmbeddedStore::open(folder.path()), Err(OpenError::InUse(_))));
    drop(store);
    let claim = block_on(EmbeddedStore::open(folder.path()).unwrap().claim("conformance/1")).unwrap();
    assert_eq!(claim.lease.checkpoint, 2);
}

#[test]
fn a_damaged_file_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("state.redb"), "not a database").unwrap();
    assert!(matches!(EmbeddedStore::open(folder.path()), Err(OpenError::Failed(..))));
    assert_eq!(std::fs::read(folder.path().join("state.redb")).unwrap(), b"not a database");
}
