import base64
import html
import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

import sure_dist
from sure_dist.analysis.report.folder import MANIFEST, file_stems, write_files
from tests.analysis.datasets import noise, troubled_job
from tests.stores import contents, run, small_job

ONE = ("--quantity=edf", "--where=n=5")


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    path = tmp_path_factory.mktemp("report") / "small.zarr"
    run(small_job(), path, client)
    return path


@pytest.fixture(scope="module")
def troubled(tmp_path_factory, client):
    """The page of a store whose study's file is gone, so that nothing of it can be run."""
    folder = tmp_path_factory.mktemp("troubled")
    with pytest.warns(UserWarning, match="failed"):
        run(troubled_job(folder), folder / "s.zarr", client)
    (folder / "troubled.py").unlink()
    return sure_dist.report(folder / "s.zarr")


def test_the_page_holds_everything_and_each_figure_is_also_a_file(cli, store):
    before, page = contents(store), store.with_name("small-report") / "index.html"
    done = cli("report", store)
    assert (done.exit_code, done.stdout, done.stderr, contents(store)) == (0, f"{page}\n", "", before)
    text = page.read_text("utf-8")
    links = re.findall(r'href="([^#"]+\.\w+)"', text)
    assert {*links, "index.html", MANIFEST} == set(contents(page.parent))
    images = [base64.b64decode(found) for found in re.findall(r'src="data:image/png;base64,([^"]+)"', text)]
    assert images == [(page.parent / name).read_bytes() for name in links if name.endswith(".png")]
    assert len(images) == text.count("src=") == 6
    assert all((page.parent / name).read_bytes().startswith(b"%PDF") for name in links if name.endswith(".pdf"))
    assert all(words in text for words in ("Complete.", "240 of 240", "numpy", "Quantiles of 60", "exact "))
    job = tomllib.loads(html.unescape(re.search("<pre>(.*)</pre>", text, re.S)[1]))
    assert job["sweep"] == small_job()["sweep"]
    assert (page.parent / "summary.csv").read_text() == cli("summarize", store, "--format=csv").stdout


def test_every_quantity_that_is_asked_for_has_its_figure(store, tmp_path):
    names = ["edf", "df", "test_error", "edf_plain"]
    sure_dist.report(store, tmp_path, where=["n=5", "family=shrinkage"], quantities=names)
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {"optimism", *names}


def test_users_text_stays_text_and_failures_are_shown(troubled):
    text = troubled.read_text("utf-8")
    assert not re.search("<script|<i>|<img src=x", text)
    assert all(words in text for words in ("Incomplete.", "&lt;script&gt;alert(1)", "&lt;img src=x&gt;$", " infinite<"))
    assert text.count("Left out, because they failed") == 2
    assert {path.name for path in troubled.parent.glob("*.pdf")} == {"_x-y-i.pdf", "far.pdf"}


def test_the_page_counts_capped_cells_among_those_it_shows_as_the_summary_does(cli, tmp_path, client):
    job = small_job(200, bootstrap_draws=0) | {"precision": {"loss": 1e-9}}
    run(job, tmp_path / "s.zarr", client)
    line = cli("summarize", "s.zarr").stderr.splitlines()[-1]
    assert line.startswith("4 cells reached the cap")
    text = sure_dist.report("s.zarr", where="n=5", quantities="loss").read_text("utf-8")
    assert line.replace("4", "2") in text


def test_a_url_is_not_taken_for_a_local_folder(cli, store, tmp_path):
    refused = cli("report", store, "--out", "memory://reports")
    assert (refused.exit_code, "local folder" in refused.stderr) == (2, True)
    assert not (tmp_path / "memory:").exists()


def test_file_names_are_plain_and_distinct():
    assert file_stems(["../a b", "A-b", "é", "ü", "NUL", "-rf"]) == [
        "a-b",
        "A-b-2",
        "figure",
        "figure-2",
        "NUL-2",
        "rf",
    ]


def test_thousands_of_cells_show_a_stated_part_and_where_chooses_it(tmp_path):
    data = noise({"m": list(range(40)), "n": list(range(100))}, 3)
    text = sure_dist.report(data, tmp_path).read_text("utf-8")
    assert "Shown: 800 of 4,000 cells" in text
    assert "100 evenly spaced rows of 4,000" in text
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 4001
    text = sure_dist.report(data, tmp_path, where={"m": 7}).read_text("utf-8")
    assert ("Shown:" in text, "m=7" in text) == (False, True)


def test_a_store_that_has_lost_everything_has_a_report_that_says_so(cli, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "lost.zarr")
    shutil.rmtree(next(copy.glob("*/blocks")))
    assert cli("report", copy).exit_code == 1
    text = (tmp_path / "lost-report/index.html").read_text("utf-8")
    assert all(words in text for words in ("240 are missing", "damaged", "no values to draw"))


def test_a_second_report_replaces_the_first_and_nothing_else(cli, store, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").write_text("mine")
    cli("report", store, "--out=out", *ONE)
    first = contents(out)
    assert cli("report", store, "--out=out", "--quantity=loss").exit_code == 0
    assert set(contents(out)) == {MANIFEST, "notes.txt", "index.html", "summary.csv", "loss.png", "loss.pdf"}
    cli("report", store, "--out=out", *ONE)
    assert contents(out) == first

    (out / "edf.pdf").write_text("touched up")
    before = contents(out)
    done = cli("report", store, "--out=out", *ONE)
    assert (done.exit_code, "edf.pdf" in done.stderr, contents(out)) == (2, True, before)


def test_files_links_and_stores_in_the_way_are_left_alone(cli, store, tmp_path):
    for name in ("site", "linked"):
        (tmp_path / name).mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    (tmp_path / "linked/summary.csv").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path), contents(store)
    for out in ("site", "site/index.html", "site/index.html/below", "linked", store, store / "edf"):
        done = cli("report", store, "--out", out, *ONE)
        assert (done.exit_code, "--out" in done.stderr) == (2, True)
    assert cli("report", store, "--out=new", "--where=n=6").exit_code == 2
    assert (contents(tmp_path), contents(store), (tmp_path / "new").exists()) == (*before, False)


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    write_files(tmp_path, {"kept": b"1"})
    (inner := tmp_path / "inner").mkdir()
    (inner / MANIFEST).write_text((tmp_path / MANIFEST).read_text().replace("kept", "../kept"))
    write_files(inner, {"new": b"2"})
    assert (tmp_path / "kept").exists()


def test_a_report_needs_neither_the_engine_nor_pyplot(store, tmp_path):
    code = "import sys, sure_dist; sure_dist.report(*sys.argv[1:], quantities=['edf']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, store, tmp_path], capture_output=True, text=True, check=True)
    assert not {"sure_dist.engine", "matplotlib.pyplot", "numba"} & set(done.stdout.split())


FRAME = """<iframe src="index.html" width="1000" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    images: [...page.images].map(image => image.naturalWidth > 0 && image.clientWidth > 300),
    scripts: page.scripts.length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    state: page.getElementById("state").innerText,
  });
};
</script>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_alone_works_in_a_browser(troubled, tmp_path):
    """Its own policy forbids every request, and the browser would log any that it blocked."""
    text = troubled.read_text("utf-8")
    assert "default-src 'none'" in text
    (tmp_path / "frame.html").write_text(FRAME)

    def browse(page):
        (tmp_path / "index.html").write_text(page, "utf-8")
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        command += ["--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom"]
        done = subprocess.run(
            [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, timeout=120, check=True
        )
        seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout.decode())[1]))
        return seen, [line for line in done.stderr.splitlines() if b"CONSOLE" in line]

    seen, console = browse(text)
    assert (seen["images"], seen["scripts"], seen["overflows"], console) == ([True, True], 0, False, [])
    assert "<script>alert(1)</script> $x$" in seen["state"]
    seen, console = browse(text.replace("</body>", '<img src="absent.png"></body>'))
    assert (seen["images"][-1], bool(console)) == (False, True)
