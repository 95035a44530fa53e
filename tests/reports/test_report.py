import re
from html import unescape
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
import pytest
from matplotlib.figure import Figure
from pptx import Presentation

import agentlens as al
from agentlens.display.result import Result
from agentlens.reports import deck, handout, markdown, page
from agentlens.reports.composing import compose
from agentlens.reports.slide_tables import Table
from agentlens.reports.slides import HEIGHT, WIDTH, Words, lay_out
from tests.builders import chat, load_records, outcomes

KEY = "sk-" + "Zq7" * 12
MARKUP = '<img src="x.png"> ![a](x.png) $x_^$ {{ 7*7 }}'


@pytest.fixture(scope="module")
def diff(example):
    return al.compare(example, "v1", "v2", by="domain")


@pytest.fixture(scope="module")
def outline(diff):
    return compose([diff, al.explain(diff), "Next steps\nFix the paths."], None)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Markup and a key in each place where a log can put text."""
    text = f"{MARKUP} {KEY}"
    records = [
        chat((text, {"q": text}, text + agent), answer=text, agent=agent, task_id=f"{text}{n}", kind=text, success=won)
        for n in range(6)
        for agent, won in (("old", True), (text, False))
    ]
    traces = load_records(tmp_path_factory.mktemp("logs"), *records)
    return compose([al.compare(traces, "old", text, metrics="success", by="kind"), text], text)


def slide_text(path):
    slides = Presentation(path).slides
    return " ".join(
        text
        for slide in slides
        for page in (slide, slide.notes_slide)
        for text in page.element.xpath("//a:t/text() | //@descr")
    )


def assert_tidy(slides):
    """Nothing leaves its slide, and no two pieces of content overlap."""
    for slide in slides:
        boxes = [box for box in slide.boxes if not isinstance(box.content, str)]
        assert all(0 <= box.x <= WIDTH - box.width and 0 <= box.y <= HEIGHT - box.height for box in boxes)
        for a, b in combinations(boxes, 2):
            across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
            assert min(across, min(a.y + a.height, b.y + b.height) - max(a.y, b.y)) < 1e-6


def test_a_report_goes_from_overall_to_runs_and_ends_with_its_sources(outline):
    names = [chapter.name for chapter in outline.chapters]
    assert names == ["Overall", "By domain", "Explanation", "Runs to read", "Notes", "Method and sources"]
    [(_, sources)] = outline.chapters[-1].findings[0].tables
    assert sources.rows == [["experiment/v1.jsonl.gz"], ["experiment/v2.jsonl.gz"]]


def test_html_is_one_offline_file(outline, diff, tmp_path):
    page.write(outline, tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert diff.headline in unescape(html) and "First divergence" in html
    assert set(re.findall(r'(?:src|href)="(data:image|#|.)', html)) == {"data:image", "#"}


def test_slides_are_wide_with_real_titles_and_tables(outline, tmp_path):
    deck.write(outline, tmp_path / "r.pptx")
    made = Presentation(tmp_path / "r.pptx")
    assert made.slide_width / made.slide_height == pytest.approx(16 / 9)
    assert [slide.shapes.title.text for slide in made.slides][:2] == [
        "v2 against v1",
        "v2 solves 6.1 points more tasks than v1",
    ]
    [table] = [shape.table for shape in made.slides[1].shapes if shape.has_table]
    assert [cell.text for cell in table.rows[1].cells][:4] == ["success", "60.5%", "66.6%", "+6.1 pts"]
    assert_tidy(lay_out(outline))


def test_pdf_has_a_page_for_each_slide(awkward, tmp_path):
    handout.write(awkward, tmp_path / "r.pdf")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "r.pdf").read_bytes())) == len(lay_out(awkward))


def test_markdown_links_its_pictures(tmp_path):
    path = al.report(al.summarize(outcomes(a=[1, 0], b=[1, 1])), tmp_path / "new folder" / "my review.md")
    assert "](my%20review_files/chart-1.png)" in path.read_text(encoding="utf-8")
    assert sorted(file.name for file in path.parent.rglob("*")) == ["chart-1.png", "my review.md", "my review_files"]


def test_log_text_stays_text_and_keys_are_hidden(awkward, tmp_path):
    for writer, name in ((page, "r.html"), (markdown, "r.md"), (deck, "r.pptx")):
        writer.write(awkward, tmp_path / name)
    html, text = ((tmp_path / name).read_text(encoding="utf-8") for name in ("r.html", "r.md"))
    slides, sources, parser = slide_text(tmp_path / "r.pptx"), [], HTMLParser()
    parser.handle_starttag = lambda _, attributes: sources.append(dict(attributes).get("src"))
    parser.feed(html)
    assert "x.png" not in sources and MARKUP in unescape(html) and MARKUP in slides
    assert not re.search(r"(?<!\\)(<img|\[a|\$)", text)
    assert all("Zq7Zq7" not in each and "redacted" in each for each in (html, text, slides))


def test_long_tables_and_notes_run_on_to_further_slides():
    table = pl.DataFrame({"n": range(300), "text": "many words " * 60} | {f"column {c}": 1.5 for c in range(9)})
    result = Result(table=table, headline="A long headline " * 40, notes=("A long note. " * 200,))
    slides = lay_out(compose([result, "word " * 3000], "A long title " * 30))
    assert_tidy(slides)
    content = [box.content for slide in slides for box in slide.boxes]
    assert [row[0].text for part in content if isinstance(part, Table) for row in part.rows[1:]] == [
        str(n) for n in range(45)
    ]
    prose = " ".join(part.text for part in content if isinstance(part, Words))
    assert "255 more rows" in prose and prose.split().count("word") == 3000


def test_a_failing_gate_brings_its_runs(example):
    made = compose([al.gate(example, "nightly", baseline="v1", by="domain")], None)
    assert made.chapters[0].findings[0].tiles[0].value == "fail"
    assert made.chapters[1].name == "Runs to read"
    assert_tidy(lay_out(made))


def test_an_audit_brings_its_charts():
    made = compose([al.judges.audit(al.judges.example())], None)
    assert any("order of the answers" in finding.title for finding in made.chapters[0].findings if finding.picture)
    assert_tidy(lay_out(made))


def test_figures_keep_their_titles_and_none_is_left_open(diff):
    plt.close("all")
    own, ours, reworded = Figure(), *(al.plots.figure(lambda: al.plots.flips(diff)) for _ in range(2))
    own.subplots().plot([1, 2])
    reworded.axes[0].set_title("Mine")
    findings = compose([own, ours, reworded.axes[0]], None).chapters[0].findings
    assert [finding.title[:13] for finding in findings] == ["", "On success, v", ""]
    assert plt.get_fignums() == []


def test_a_short_report_keeps_the_weightiest_findings_and_all_that_was_listed(diff):
    def chapters(most):
        made = compose([diff, al.explain(diff), "Next steps"], None, most)
        return [(chapter.name, len(chapter.findings)) for chapter in made.chapters[:-1]]

    assert chapters(5) == [("Overall", 1), ("By domain", 1), ("Explanation", 1), ("Runs to read", 1), ("Notes", 1)]
    assert chapters(1) == [("Overall", 1), ("Explanation", 1), ("Notes", 1)]


def test_a_chart_alone_brings_its_method_and_sources(diff):
    [closing] = compose([al.plots.figure(lambda: al.plots.flips(diff))], None).chapters[-1].findings
    assert closing.paragraphs == (diff.method,)
    assert closing.tables[0][1].headers == ["Sources: 2 logs"]


def test_many_agents_are_ranked_and_their_failures_pooled_by_task():
    summary = al.summarize(outcomes(a=[0, 0, 0], b=[1, 0, 0], c=[1, 1, 0], d=[0, 1, 0], e=[0, 0, 0]))
    figures, failures = (chapter.findings[-1] for chapter in compose([summary], None).chapters[:2])
    assert [row[0] for row in figures.tables[0][1].rows] == list("cbdae")
    assert failures.title == "1 task failed in every run"


def test_many_sources_are_counted_by_folder():
    sources = tuple(f"logs/{agent}/{task}/run.json" for agent in ("old", "new") for task in range(20))
    [closing] = compose([Result(table=pl.DataFrame(), sources=sources)], None).chapters[-1].findings
    assert closing.tables[0][1].rows == [["logs/old/ (20 logs)"], ["logs/new/ (20 logs)"]]


def test_a_deck_that_was_edited_is_never_replaced(tmp_path):
    al.report("First", path := tmp_path / "r.pptx")
    edited = Presentation(al.report("Second", path))
    edited.core_properties.last_modified_by = "Ana"  # As PowerPoint does when it saves.
    edited.save(path)
    with pytest.raises(al.AgentlensError, match="may hold your edits"):
        al.report("Third", path)
    assert "Second" in slide_text(path)


def test_a_deck_with_a_password_is_never_replaced(tmp_path):
    (path := tmp_path / "r.pptx").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504))
    with pytest.raises(al.AgentlensError, match="may hold your edits"):
        al.report("New", path)


def test_sources_do_not_name_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "ana-lima").mkdir()
    monkeypatch.setattr(Path, "home", lambda: home)
    (home / "runs.csv").write_text("task_id,agent,success\na,v1,1\n", encoding="utf-8")
    text = al.report(al.summarize(al.load(home / "runs.csv")), tmp_path / "r.md").read_text(encoding="utf-8")
    assert ("~/runs.csv" in text, "ana-lima" in text) == (True, False)


def test_a_failed_write_keeps_the_earlier_report(tmp_path, monkeypatch):
    def fill_the_disk(_, path):
        path.write_text("half", encoding="utf-8")
        raise OSError(28, "No space left on device")

    earlier = al.report("First", tmp_path / "r.html").read_bytes()
    monkeypatch.setattr(page, "write", fill_the_disk)
    with pytest.raises(al.AgentlensError, match="No space left"):
        al.report("Second", tmp_path / "r.html")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("results", "name", "message"),
    [
        ("a", "r.ppt", "Did you mean '.pptx'"),
        ([], "r.md", "nothing to report"),
        (pl.DataFrame(), "r.md", "not a DataFrame"),
    ],
)
def test_wrong_calls_write_nothing(tmp_path, results, name, message):
    with pytest.raises(al.AgentlensError, match=message):
        al.report(results, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("folder", ["inspect/scripted", "inspect/three-models-five-epochs"])
def test_real_logs_make_tidy_slides(corpus, folder):
    traces = al.load(corpus / folder)
    assert_tidy(lay_out(compose([al.compare(traces, *traces.agents[:2])], None)))


def test_results_of_one_kind_get_a_heading_each(tmp_path):
    verdicts = al.judges.example()
    audits = [al.judges.audit(verdicts.filter(judge=judge)) for judge in ("sim-gpt", "sim-qwen")]
    text = al.report([*audits, "Ship it", "Or not"], tmp_path / "review.md", most=1).read_text(encoding="utf-8")
    headings = [line[3:] for line in text.replace("\\", "").splitlines() if line.startswith("## ")]
    assert headings == ["Audit (1 of 2)", "Audit (2 of 2)", "Notes", "Method and sources"]
