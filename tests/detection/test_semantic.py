import math
from functools import partial

import pytest

from cowitness.common.errors import Unavailable, VerificationFailed
from cowitness.memory.detection import RuleJudge, default_judge, models
from cowitness.memory.detection.models import InferenceModel
from cowitness.memory.detection.semantic import MAX_MODEL_PAIRS, SemanticJudge

SENTENCE = (
    "The replica in Oslo fell behind the primary during the night, "
    "and the team restarted it twice. "
)


# The expected figures in the next two tests are those of transformers 5.27 on PyTorch.
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (
            "The office is closed on Fridays.",
            "The office is open every weekday.",
            (0.477188, 0.808084),
        ),
        # Past 128 tokens, distances are bucketed.
        (SENTENCE * 9, "The replica was restarted at dawn.", (0.491327, 0.01621)),
    ],
    ids=["short", "long"],
)
def test_inference_matches_the_reference_implementation(semantic, a, b, expected):
    contradiction = InferenceModel().contradiction
    assert (contradiction(a, b), contradiction(b, a)) == pytest.approx(expected, abs=1e-4)


def test_embedding_matches_the_reference_implementation(embedder):
    [vector] = embedder.embed(["The pilot launches on 12 March."])
    assert vector[:4] == pytest.approx([0.0512352, 0.0244298, -0.0545744, -0.0331258], abs=1e-5)


def test_any_text_has_a_unit_vector_whatever_its_batch(embedder):
    texts = ["one two", "", "word " * 600, "six ten", "\ud800"]
    vectors = embedder.embed(texts)
    for text, vector in zip(texts, vectors, strict=True):
        assert len(vector) == embedder.dimensions
        assert math.hypot(*vector) == pytest.approx(1, abs=1e-5)
        assert vector == pytest.approx(embedder.embed([text])[0], abs=1e-5)
    assert embedder.embed([]) == []


def test_finds_a_reworded_conflict_that_the_rules_miss(semantic):
    a, b = (
        "Lunch was good. The vendor delivered on time.",
        "The vendor missed the delivery deadline.",
    )
    assert not RuleJudge().compare(a, b).conflict
    judgement = semantic.compare(a, b)
    assert judgement.conflict
    assert "Lunch" not in judgement.reason
    assert semantic.compare(b, a) == judgement


@pytest.mark.parametrize(
    ("a", "b", "conflict"),
    [
        ("X is true as of 2026-04-20.", "X is false as of 2026-04-20.", True),
        ("X is true as of 2026-04-20.", "X is false as of 2026-05-02.", False),
        ("db-1 is down.", "db-2 is up.", False),
        ("The fix went out at 4:30 pm.", "The fix was deployed at 16:30.", False),
        ("The data is stored in Germany.", "The data is stored in Frankfurt.", False),
        ("", "The gateway is up.", False),
    ],
)
def test_rules_and_model_correct_each_other(semantic, a, b, conflict):
    assert semantic.compare(a, b).conflict == conflict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b", "conflict"),
    [
        ("Nora is a nurse.", "Nora is a painter.", False),
        ("Nora painted a sunset last week.", "Nora painted a horse recently.", False),
        ("Ivo is a vegetarian.", "Ivo eats steak every week.", True),
        ("Ivo Marsh died in Paris.", "Ivo Marsh passed away in Berlin.", True),
    ],
)
def test_only_what_cannot_also_be_true_is_a_conflict(semantic, a, b, conflict):
    assert semantic.compare(a, b).conflict == conflict


@pytest.fixture
def questions(embedder, monkeypatch):
    """What a judge asks its inference model, which is not loaded and finds nothing."""
    asked = []
    monkeypatch.setattr(InferenceModel, "contradiction", lambda _, *p: asked.append(p) or 0)
    return asked


def test_the_model_is_asked_once_with_equal_values_in_one_spelling(questions):
    SemanticJudge().compare(
        "The call begins at 14:00 in May.", "We dial into the call at 2pm on 3 May."
    )
    assert questions == [
        ("We dial into the call at 14:00 on 3 May.", "Also, The call begins at 14:00 in May.")
    ]


@pytest.mark.parametrize(("follows", "conflict"), [(0.1, True), (0.9, False)])
def test_only_a_sentence_that_follows_overrules_the_rules(
    questions, monkeypatch, follows, conflict
):
    monkeypatch.setattr(InferenceModel, "entailment", lambda *_: follows)
    compare = SemanticJudge().compare
    assert compare("Data is hosted in Dublin.", "Data is hosted in Ireland.").conflict == conflict
    assert compare(
        "The gateway listens on 192.0.2.10", "The gateway listens on 192.0.2.44"
    ).conflict
    assert questions == []


@pytest.mark.parametrize(("answers", "conflict"), [((0.8, 0.2), True), ((0.8, 0.01), False)])
def test_the_reverse_reading_can_overrule_the_first(embedder, monkeypatch, answers, conflict):
    remaining = iter(answers)
    monkeypatch.setattr(InferenceModel, "contradiction", lambda *_: next(remaining))
    judgement = SemanticJudge().compare("Nora volunteers at a shelter.", "Nora plans to volunteer.")
    assert judgement.conflict == conflict


def test_two_matters_of_one_person_cost_no_model_call(questions):
    judgement = SemanticJudge().compare(
        "Nora went camping with her family in the mountains and enjoyed the hiking.",
        "Nora values quiet evenings at home with her family, reading novels aloud.",
    )
    assert (judgement.reason, questions) == ("they speak of different matters", [])


def test_long_texts_cost_a_bounded_number_of_model_calls(questions):
    a = " ".join(f"The vendor packed {n} crates." for n in range(30, 35))
    b = " ".join(f"The vendor labelled {n} boxes." for n in range(30, 35))
    assert "too long to check in full" in SemanticJudge().compare(a, b).reason
    assert MAX_MODEL_PAIRS <= len(questions) <= 2 * MAX_MODEL_PAIRS


def test_a_folder_is_read_checked_and_never_passed_over(embedder, tmp_path, monkeypatch):
    pin = models.EMBEDDING
    sources = {file: models.fetch(pin, file, embedder._folder) for file in pin.sha256}
    monkeypatch.setenv("COWITNESS_MODELS", str(tmp_path))
    judge, pair = SemanticJudge(), ("The gateway is up.", "The gateway is down.")
    with pytest.raises(Unavailable, match=f"hf download {pin.repository}"):
        judge.compare(*pair)

    folder = tmp_path / pin.repository
    folder.mkdir(parents=True)
    (folder / "tokenizer.json").write_text("{}")
    with pytest.raises(VerificationFailed, match=pin.revision):
        judge.compare(*pair)

    (folder / "tokenizer.json").unlink()
    for file, source in sources.items():
        (folder / file).symlink_to(source)
    assert judge.compare(*pair).conflict
    with pytest.raises(Unavailable, match=models.INFERENCE.repository):
        judge.compare("The vendor was punctual.", "The vendor missed the deadline.")


def test_a_failed_download_is_an_error_and_not_a_downgrade(embedder, tmp_path, monkeypatch):
    import huggingface_hub

    offline = partial(huggingface_hub.hf_hub_download, local_files_only=True, cache_dir=tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(models, "_load", models._load.__wrapped__)
    for name in ("COWITNESS_MODELS", "COWITNESS_DETECTOR"):
        monkeypatch.setenv(name, "")
    with pytest.raises(Unavailable, match=r"tokenizer\.json of sentence-transformers/") as caught:
        default_judge().compare("up", "down")
    assert "COWITNESS_MODELS" in caught.value.hint
