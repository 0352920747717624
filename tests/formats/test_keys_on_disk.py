import shutil
import subprocess

import pytest

from cowitness.signing.keyfiles import private_key_pem, read_private_key, read_public_key
from cowitness.signing.signers.keyring import Keyring
from tests.formats.example import LOG, LOG_KEY, fails, key
from tests.support import absent

SECRET = "corrèct horse"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "keys"


def run(program, *arguments):
    if not shutil.which(program):
        absent(f"{program} is not installed")
    return subprocess.run([program, *arguments], check=True, capture_output=True).stdout


def openssl(path, passphrase="", algorithm="ed25519"):
    options = ["-aes256", "-pass", f"pass:{passphrase}"] if passphrase else []
    if algorithm == "ecdsa":
        algorithm, options = "ec", [*options, "-pkeyopt", "ec_paramgen_curve:P-256"]
    run("openssl", "genpkey", "-algorithm", algorithm, "-out", path, *options)
    public = run("openssl", "pkey", "-in", path, "-passin", f"pass:{passphrase}", "-pubout")
    path.with_suffix(".pub").write_bytes(public)


def ssh_keygen(path, passphrase="", algorithm="ed25519"):
    size = ["-b", "1024"] if algorithm == "rsa" else []
    run("ssh-keygen", "-t", algorithm, *size, "-a", "1", "-N", passphrase, "-C", "a+b", "-f", path)


@pytest.mark.parametrize("make", [openssl, ssh_keygen])
@pytest.mark.parametrize("passphrase", ["", SECRET])
def test_keys_made_by_other_tools(tmp_path, make, passphrase):
    path = tmp_path / "key"
    make(path, passphrase)
    public = read_public_key(path.with_suffix(".pub"))
    assert read_private_key(path, SECRET).public == public == read_public_key(path, SECRET)
    with fails("bad-key", match="public half"):
        read_private_key(path.with_suffix(".pub"))
    if passphrase:
        with fails("passphrase-needed"):
            read_private_key(path)
        with fails("wrong-passphrase"):
            read_private_key(path, "wrong")


@pytest.mark.parametrize("make", [openssl, ssh_keygen])
@pytest.mark.parametrize(("algorithm", "named"), [("rsa", "RSA"), ("ecdsa", "EC|EllipticCurve")])
def test_other_algorithms_are_named(tmp_path, make, algorithm, named):
    make(tmp_path / "key", algorithm=algorithm)
    with fails("unsupported-key", match=named):
        read_private_key(tmp_path / "key")
    with fails("unsupported-key", match=named):
        read_public_key(tmp_path / "key.pub")


def test_an_x25519_key_is_not_taken_for_a_seed(tmp_path):
    openssl(tmp_path / "key", algorithm="x25519")
    with fails("unsupported-key", match="X25519"):
        read_private_key(tmp_path / "key")


@pytest.mark.parametrize("passphrase", [None, SECRET])
def test_openssl_reads_our_keys(tmp_path, passphrase):
    path = tmp_path / "key"
    path.write_bytes(private_key_pem(LOG_KEY, passphrase))
    assert (b"ENCRYPTED" in path.read_bytes()) == bool(passphrase)
    pem = run("openssl", "pkey", "-in", path, "-passin", f"pass:{SECRET}")
    assert pem == private_key_pem(LOG_KEY)


@pytest.mark.parametrize("line", [LOG, LOG.key])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_public_key_lines(tmp_path, line, encoding):
    (tmp_path / "key").write_bytes(f"{line}\r\n".encode(encoding))
    assert read_public_key(tmp_path / "key") == LOG.key


def test_files_that_hold_no_one_key(tmp_path):
    path = tmp_path / "key"
    with fails("no-key-file"):
        read_public_key(path)
    with fails("bad-key"):
        read_public_key(tmp_path)
    for text in ("", "x" * 70_000, f"{LOG}\n{LOG}", "ed25519:01" + "00" * 31):
        path.write_text(text)
        with fails("bad-key"):
            read_public_key(path)


def test_reading_creates_nothing(folder):
    keyring = Keyring(folder)
    assert keyring.newest("a") is None
    assert not keyring.has("a", LOG.key)
    with fails("no-private-key"):
        keyring.get("a", LOG.key)
    assert not folder.exists()


def test_layout_and_modes(folder):
    Keyring(folder).add("Team/Ａ", LOG_KEY)
    modes = {str(p.relative_to(folder)): p.stat().st_mode & 0o777 for p in folder.rglob("*")}
    assert modes == {".gitignore": 0o600, "team%2Fa": 0o700, "team%2Fa/03a107bff3ce10be.pem": 0o600}
    assert (folder.stat().st_mode & 0o777, (folder / ".gitignore").read_text()) == (0o700, "*\n")
    assert Keyring(folder).get("TEAM/a", LOG.key).seed() == LOG_KEY.seed()


def test_every_name_gets_its_own_folder_inside_the_keyring(folder):
    names = [".", "..", "../x", "/x", "a/b", "a%2Fb", "a\\b", ".gitignore", "nul", "\x00", "\ud800"]
    names += ["é" * 50, "é" * 50 + "x", "\ufdfa" * 33]
    made = {name: Keyring(folder).create(name).public for name in names}
    assert {name: Keyring(folder).newest(name).public for name in names} == made
    assert len(list(folder.glob("*/*.pem"))) == len(names)
    assert list(folder.parent.iterdir()) == [folder]


def test_older_keys_stay_and_the_newest_is_the_last_added(folder):
    for number in (*range(10), 3):
        Keyring(folder).add("a", key(number))
        assert Keyring(folder).newest("a").public == key(number).public
    assert all(Keyring(folder).has("a", key(number).public) for number in range(10))


def test_a_passphrase_from_the_environment_encrypts(folder, monkeypatch):
    monkeypatch.setenv("COWITNESS_PASSPHRASE", SECRET)
    public = Keyring(folder).create("a").public
    assert Keyring(folder).get("a", public).public == public
    monkeypatch.delenv("COWITNESS_PASSPHRASE")
    assert Keyring(folder).has("a", public)
    with fails("passphrase-needed"):
        Keyring(folder).get("a", public)


def test_an_encrypted_key_is_never_stored_in_the_clear(tmp_path, folder):
    ssh_keygen(tmp_path / "key", SECRET)
    own = Keyring(folder).add_file("a", tmp_path / "key", SECRET)
    Keyring(folder).add("a", own)
    with fails("passphrase-needed"):
        Keyring(folder).newest("a")
    assert Keyring(folder, SECRET).newest("a").public == own.public


def test_an_exposed_or_swapped_key_file_is_refused(folder):
    keyring = Keyring(folder)
    keyring.add("a", LOG_KEY)
    (path,) = folder.glob("a/*")
    path.write_bytes(private_key_pem(key(1)))
    with fails("bad-key", match="another key"):
        Keyring(folder).get("a", LOG.key)
    path.chmod(0o640)
    with fails("exposed-key"):
        Keyring(folder).get("a", LOG.key)
    assert keyring.get("a", LOG.key) is LOG_KEY


def test_a_folder_that_cannot_be_written(folder):
    folder.write_text("a file")
    with fails("keyring-unavailable"):
        Keyring(folder).create("a")
