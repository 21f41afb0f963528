import judgelib
from tests.conftest import DAY, day


def planned(project):
    return judgelib.plan(project.config, DAY).criteria[0].advice


def test_with_no_labels_plan_guesses_and_gives_the_command(project):
    project.write_logs(5000)
    said = project.cli("plan", "--date", DAY).stdout
    assert "this is a guess" in said
    assert f"`judgelib labels sample CONFIG --size {planned(project).more_drawn_labels}`" in said


def test_the_guess_is_for_the_published_raw_rate(project):
    project.write_logs(project.rows(1500, bad=1200))
    before = planned(project)
    project.run("--uncalibrated", code=4)
    after = planned(project)
    assert before.more_pass_labels > before.more_fail_labels
    assert after.more_pass_labels < after.more_fail_labels


def test_with_several_criteria_the_command_names_one(project):
    project.set(criteria__kind={"rubric": "Pass a kind answer.", "input": "{{ text }}"})
    project.write_logs(5000)
    assert "--criterion kind`" in project.cli("plan", "--date", DAY).stdout


def test_drawn_labels_give_the_width_of_a_day_that_was_not_labelled(drawn):
    other = DAY.replace(day=2)
    drawn.write_logs(drawn.rows(1000, day=other), "other.parquet")
    drawn.run(day=other)
    row = drawn.overall(day=other)
    advice = judgelib.calibrate(drawn.config).criteria[0].advice
    assert advice.width == row["ci_high"] - row["ci_low"]


def test_a_small_sample_is_the_limit_unless_it_grows_with_the_labels(calibrated):
    calibrated.write_logs(50_000)
    calibrated.set(statistics__target_width=0.04, sample="auto")
    plan = judgelib.plan(calibrated.config, DAY).criteria[0]
    assert plan.advice.more_drawn_labels
    calibrated.set(sample={"rows": plan.sampled})
    said = calibrated.cli("plan", "--date", DAY).stdout
    assert "unlikely to reach 0.04: a day has too few judged rows" in said
    assert f"For a width of {planned(calibrated).reachable_width}, label" in said


def test_a_day_too_old_to_draw_from_leaves_the_advice_as_it_is(project):
    project.write_logs(60)
    project.run("--uncalibrated", code=4)
    before = planned(project)
    project.write_logs(project.rows(2000, day=day(-20)), "old.parquet")
    project.run("--uncalibrated", day=day(-20), code=4)
    assert planned(project) == before
