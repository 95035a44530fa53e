"""Each formula against a hand calculation, an independent library, or the scatter of repeated simulations."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit

import agentlens as al
from agentlens.stats import bias, logistic, ppi, ratings
from tests.judges.test_statistics import labelled, pairs

J = al.judges


def stated_over_real_error(effects):
    return np.mean([np.linalg.norm(each.pull) for each in effects]) / np.std([each.value for each in effects])


def test_the_error_of_self_preference_includes_the_other_judges_noise():
    rng, strength = np.random.default_rng(0), np.array([1.0, 0.5, 0, -0.5, -1])
    a, b = np.triu_indices(5, 1)

    def votes(each, first_item):
        pair = np.repeat(np.arange(10), each)
        won = rng.random(len(pair)) < expit(strength[a] - strength[b])[pair]
        return won * 1.0, pair, first_item + np.arange(len(pair))

    own, slot = np.repeat((a == 2) * 1.0 - (b == 2), 200), np.tile([1.0, -1.0], 1000)
    effects = [bias.own_effect(votes(200, 0), votes(100, 2000), slot, own, 3000)[0] for _ in range(60)]
    assert stated_over_real_error(effects) == pytest.approx(1, abs=0.25)


def test_the_error_of_an_excess_includes_the_placebos():
    rng = np.random.default_rng(0)

    def fit(n):
        design = rng.normal(size=(n, 2))
        return logistic.fit(design, (rng.random(n) < expit(design @ [1, 0.5])) * 1.0, np.arange(n), n_items=1200)

    assert stated_over_real_error([bias.excess(fit(1200), fit(400)) for _ in range(80)]) == pytest.approx(1, abs=0.25)


def test_a_gap_weighs_both_slots_the_same():
    found = bias.mean_gap(np.array([1.0, 1, 1, 0, 0, -1]), np.array([1.0, 1, 1, 1, -1, -1]), np.arange(6))
    assert found.value == (0.75 - 0.5) / 2
    assert np.square(found.pull).sum() == pytest.approx((0.75 / 4**2 + 0.5 / 2**2) / 4)


def test_a_rival_is_no_neutral_judge():
    rows = [
        (n, judge, "x", "y", won) for n in range(8) for judge, won in (("x", "first"), ("y", "second"), ("z", "tie"))
    ]
    found = J.self_preference(pairs(*rows)).table
    assert found["estimate", "reference"].rows()[:2] == [(0.5, "neutral judges")] * 2


@pytest.mark.parametrize(("stretch", "reliance"), [(1, (2 / 7) / (1.5 * 6 / 23)), (0.1, 1)])
def test_reliance_on_the_judge_by_hand(stretch, reliance):
    said = np.tile([0.0, 1.0], 12)
    label = np.where(np.arange(24) < 8, said, np.nan)
    found = ppi.corrected_mean(stretch * said, label, np.arange(24), np.ones(24), is_rate=True)
    assert found.reliance == pytest.approx(reliance)


def test_accuracy_and_its_interval():
    from statsmodels.stats.proportion import proportion_confint

    row = J.agreement(labelled([0, 1] * 200, [0, 1] * 150 + [1, 0] * 50, [])).table.row(0, named=True)
    assert (row["accuracy"], row["estimate"]) == (0.75, 0.5)
    ends = proportion_confint(300, 400, method="wilson")
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx(ends, abs=1e-3)


def test_swap_and_average():
    rows = [(n, "j", "x", "y", "first" if n < 90 else "second") for n in range(100)]
    rows += [(n, "j", "y", "x", "first" if n < 25 else "second") for n in range(50)]
    assert J.swap_agreement(pairs(*rows)).averaged.row(0)[1:] == ("x", 0.9, 0.5, 0.7)
    steps = J.audit(pairs(*rows), "y", "x").conclusion
    assert steps["estimate"].to_list() == pytest.approx([115 / 150, 0.7], abs=2e-3)


def test_a_win_that_length_explains():
    """The longer answer, twice as long, wins 3 times in 4. It is x's on 160 items of 200."""
    rows = [(n, "x", "y", "first" if (n % 4 > 0) == (n < 160) else "second", 2 if n < 160 else 0.5) for n in range(200)]
    frame = pl.DataFrame(
        rows, ["item", "first", "second", "winner", "first_length"], orient="row", infer_schema_length=200
    )
    j = J.load(frame.with_columns(second_length=1, ordered=False))
    assert J.win_rates(j).table["estimate", "length_controlled"].row(0) == pytest.approx((0.65, 0.5), abs=2e-3)
    assert J.verbosity(j).table["doubling"].item() == pytest.approx(0.25, abs=2e-3)


def test_an_effect_that_is_a_mean_has_students_interval():
    values = np.array([1.0, 4, 2, 8, 5, 7])
    found = logistic.Effect(values.mean(), (values - values.mean()) / 6, 6).interval(0.95)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("effect", "statistic"),
    [
        (lambda x, y, _, item: bias.covariance(x, y, item), lambda x, y, _: np.cov(x, y)[0, 1]),
        (bias.beyond_sharpness, lambda x, y, z: x.mean() * np.cov(y, z)[0, 1] - y.mean() * np.cov(x, z)[0, 1]),
    ],
)
def test_sharpness_and_its_error_agree_with_a_jackknife(effect, statistic):
    rng, n = np.random.default_rng(0), 400
    raters = rng.normal(0.5, 1, n) * np.array([[2], [1], [1]]) + rng.normal([[0.5], [0], [0]], 1, (3, n))
    found = effect(*raters, np.arange(n))
    left_out = [statistic(*np.delete(raters, at, axis=1)) for at in range(n)]
    expected = statistic(*raters), np.std(left_out) * np.sqrt(n - 1)
    assert (found.value, np.linalg.norm(found.pull)) == pytest.approx(expected, rel=0.02)


def test_bradley_terry_matches_a_plain_logistic_fit():
    rng = np.random.default_rng(0)
    a, longer, item = rng.integers(5, size=400), rng.uniform(-1, 1, 400), rng.integers(80, size=400)
    b, won = (a + rng.integers(1, 5, size=400)) % 5, (rng.random(400) < expit(longer)) * 1.0
    design = np.column_stack([(np.eye(5)[a] - np.eye(5)[b])[:, 1:], longer])  # The first strength is held at zero.
    theirs = Logit(won, design).fit(disp=False, cov_type="cluster", cov_kwds={"groups": item, "use_correction": False})
    fit = ratings.bradley_terry(a, b, won, item, 5, [longer], smooth=False)
    effects = [fit.effect(np.eye(6)[at] - np.eye(6)[0] * (at < 5)) for at in range(1, 6)]
    assert [effect.value for effect in effects] == pytest.approx(theirs.params, abs=1e-6)
    assert [np.linalg.norm(effect.pull) for effect in effects] == pytest.approx(theirs.bse, abs=1e-6)


def scored(*rows):
    return J.load(pl.DataFrame(rows, ["item", "judge", "model", "score", "length"], orient="row"))


def test_win_rates_from_scores_by_hand():
    """Under j, x beats y and z, which tie. Under k, y beats x, and z is unparsed. Under m, z beats x's mean of 3."""
    said = {"j": zip("xyz", (5, 2, 2), strict=True), "k": zip("xyz", (1, 4, None), strict=True)}
    said |= {"m": zip("xxz", (1, 5, 4), strict=True)}
    j = scored(*[(0, judge, model, score, None) for judge, scores in said.items() for model, score in scores])
    assert J.win_rates(j).table["model", "estimate", "n"].rows() == [
        ("x", 2 / 4, 4),
        ("y", 1.5 / 3, 3),
        ("z", 1.5 / 3, 3),
    ]
    assert J.win_rates(j, judge="k").table["model", "estimate", "n"].rows() == [("y", 1, 1), ("x", 0, 1)]


@pytest.mark.parametrize("name", ["human", "expert_3"])
def test_one_persons_scores_can_be_ranked(name):
    j = scored((0, name, "x", 2, None), (0, name, "y", 1, None), (0, "expert_4", "x", 0, None), (0, "j", "x", 1, None))
    assert J.win_rates(j, judge=name).table["model", "estimate"].rows() == [("x", 1), ("y", 0)]


@pytest.mark.parametrize("judge", [None, "j1", "people"])
def test_ratings_from_scores_match_a_plain_logistic_fit_of_every_duel(judge):
    """Scores tie, some are unparsed or absent, and people's come with no lengths."""
    rng, raters = np.random.default_rng(0), ["j0", "j1", "j2", "people"]
    length, score = rng.integers(100, 900, (40, 4)), rng.integers(4, size=(4, 40, 4)).astype(float)
    score[1:3][rng.random((2, 40, 4)) < 0.2] = np.nan
    j = scored(*[
        (item, raters[rater], f"m{model}", value, None if rater == 3 else int(length[item, model]))
        for (rater, item, model), value in np.ndenumerate(score)
        if rater != 2 or not np.isnan(value)
    ])  # fmt: skip
    chosen = score[:3] if judge is None else score[[raters.index(judge)]]
    rater, item, a, b = np.nonzero(np.triu(~np.isnan(chosen[..., None] - chosen[..., None, :]), 1))
    won = (np.sign(chosen[rater, item, a] - chosen[rater, item, b]) + 1) / 2
    longer = (length[item, a] - length[item, b]) / (length[item, a] + length[item, b])
    design = np.column_stack([(np.eye(4)[a] - np.eye(4)[b])[:, 1:], longer])
    theirs = Logit(won, design).fit(disp=False, cov_type="cluster", cov_kwds={"groups": item, "use_correction": False})
    ranking = J.rank(j, judge=judge, control="length")
    strength, effect = ranking.table.sort("model")["strength"].to_numpy(), ranking.effects.row(0, named=True)
    assert [*np.log(strength[1:] / strength[0]), effect["estimate"]] == pytest.approx(theirs.params, abs=3e-3)
    half = stats.t.ppf(0.975, 39) * theirs.bse[-1] * np.sqrt(40 / 39)
    assert effect["high"] - effect["estimate"] == pytest.approx(half, rel=0.01)
    assert ranking.table["n"].sum() == 2 * len(won)


def test_judges_meet_in_the_same_order_where_both_saw_it():
    """k saw item 0 in both orders, item 1 only in the other one, and could not be read in j's order on item 2."""
    mine = [(n, "j", "x", "y", "first") for n in range(3)]
    theirs = [(0, "k", "x", "y", "tie"), (2, "k", "x", "y", None), *[(n, "k", "y", "x", "first") for n in range(3)]]
    found = J.agreement(pairs(*mine, *theirs, (0, "m", "y", "x", "second")))
    assert found.table.filter(judge="j")["other", "n", "accuracy"].rows() == [
        ("people", 0, None),
        ("k", 2, 0),
        ("m", 1, 1),
    ]
    cells = found.confusion.filter(judge="j", other="k")["verdict", "other_verdict", "n"]
    assert cells.rows() == [("first", "second", 1), ("first", "tie", 1)]


def test_scores_that_are_all_unparsed_give_no_duels():
    j = scored((0, "j", "x", None, 1), (0, "j", "y", None, 2), (0, "people", "x", 1, 1))
    with pytest.raises(al.AgentlensError, match="nothing to rank"):
        J.win_rates(j)
    assert J.audit(j).ranking is None


def test_people_are_all_the_people_whether_or_not_they_signed():
    """On item 0 their mean scores are 3 for x and 2 for y. On item 1 only the expert scored, and y wins."""
    said = [(0, "people", 1, 2), (0, "expert_1", 5, 2), (1, "expert_1", 1, 2)]
    j = scored(*[(item, who, *each, None) for item, who, *scores in said for each in zip("xy", scores, strict=True)])
    votes = pairs((0, "people", "x", "y", "first"), (1, "expert_1", "x", "y", "second"))
    for verdicts in (j, votes):
        assert J.win_rates(verdicts, judge="people").table["estimate", "n"].rows() == [(0.5, 2), (0.5, 2)]


@pytest.mark.parametrize(("name", "shown"), [("judge", "judge"), ("j", "j"), ("people", "people (judge)")])
def test_a_judge_and_people_of_one_name_stay_apart(name, shown):
    """They agree on one item of four."""
    rows = pl.DataFrame({"item": range(4), "judge": name, "human": False})
    j = J.load(
        rows.with_columns(score=pl.Series([0, 1, 0, 1])), labels=rows.with_columns(score=pl.Series([1, 0, 1, 1]))
    )
    assert J.agreement(j).table["judge", "other", "accuracy", "n"].rows() == [(shown, "people", 0.25, 4)]


@pytest.mark.parametrize("seed", [3, 8, 23, 33])
def test_level_contestants_go_by_name(seed):
    """x, y and z have the very scores of a, b and c."""
    score = np.tile(np.random.default_rng(seed).integers(5, size=(8, 7, 3)), 2)
    j = scored(*[(n, f"j{judge}", "abcxyz"[at], int(each), None) for (n, judge, at), each in np.ndenumerate(score)])
    for result in (J.win_rates(j), J.rank(j)):
        assert sorted(map("".join, result.table["model"].to_numpy().reshape(3, 2))) == ["ax", "by", "cz"]


def test_pairs_from_scores_keep_the_order_of_the_verdicts():
    said = [(1, "k", "yz"), (0, "j", "xyz"), (2, "k", "xy")]
    found = scored(*[(item, judge, model, 1, None) for item, judge, models in said for model in models]).as_pairs()
    assert found.judges == ["k", "j"]
    assert list(map("".join, found.table["item", "first", "second"].rows())) == ["1yz", "0xy", "0xz", "0yz", "2xy"]


def test_scores_that_never_meet_make_no_pairs():
    with pytest.raises(al.AgentlensError, match="no pairs"):
        scored((0, "j", "x", 1, None), (1, "j", "y", 2, None)).as_pairs()
