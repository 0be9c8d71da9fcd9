"""A table gives what the clean file would, or a message with the line and the cause."""

import csv
import hashlib
import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import texbender
from texbender.datasets.images import list_photographs
from texbender.datasets.recipe import read_recipe
from texbender.datasets.sources.folder import folder_items
from texbender.datasets.sources.objaverse import _uid
from texbender.jobs.tables import load_table
from texbender.texturing.batch.table import jobs_in_table


def jobs(folder, text, notes=None):
    (folder / "jobs.csv").write_text(text, "utf-8", newline="")
    return jobs_in_table(folder / "jobs.csv", ".glb", notes)


@pytest.mark.parametrize(
    "text",
    [
        "Mesh\nmesh,image,mask,image2\na.glb,a.png,m.png,b.png",
        "Mesh,,,\n,,,\nmesh,image,mask,image2\na.glb,a.png,m.png,b.png",
        "mesh_path,image_path,mask_path,image_path_2\na.glb,a.png,m.png,b.png",
        "Mesh;Image (front);Front mask;image_back\r\na.glb;a.png;m.png;b.png\r\n",
        "image10\tmesh\tpicture 2\tmask-2\nb.png\ta.glb\ta.png\tm.png",
        'mesh, photo, image_mask, image2,\n"a.glb", "a.png", .\\m.png, b.png,\nmesh,photo,image_mask,image2',
        "\ufeff,mesh,images,masks,image2,notes,photo_credit,created_at\n0,a.glb,a.png,m.png,b.png,old,me,May",
    ],
)
def test_any_spelling_of_a_job_gives_the_clean_tables(tmp_path, text):
    assert jobs(tmp_path, text) == jobs(tmp_path, "mesh,image,mask,image2\na.glb,a.png,m.png,b.png")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('mesh,image\na.glb,"a.png\nb.glb,b.png\nc.glb,c.png', 2, "not closed"),
        ('mesh,image,notes\na.glb,a.png,"old\nb.glb,b.png,12"', 2, "closed only on a later row"),
        ('mesh,"image\na.glb,a.png', 1, "not closed"),
        ("mesh,image,image\na.glb,a.png,b.png", 1, "image twice"),
        ("Jobs\nmesh,image,image1\na.glb,a.png,b.png", 2, "image and image1"),
        ("mesh,image,matte\na.glb,a.png,m.png", 1, "matte, which would be ignored"),
        ("mesh,image,ouptut\na.glb,a.png,b", 1, "name it output"),
        ("mesh,image,workers\na.glb,a.png,1", 1, "option of the whole batch"),
        ("mesh,image,metalic\na.glb,a.png,1", 1, "name it metallic"),
        ("mesh,image,metallic\na.glb,a.png,1\nb.glb,b.png,2", 3, "from 0 to 1"),
        ("mesh,image,metallic\na.glb,a.png,shiny", 2, "not a number"),
        ("mesh,image,refine\na.glb,a.png,perhaps", 2, "yes or no"),
        ("mesh,image,for\na.glb,a.png,Anna", 2, "must be one of web"),
        ("mesh,image,format\na.glb,a.png,stl", 2, "wrong format"),
        ("mesh,image\n\na.glb,a.png,b.png", 3, "'b.png' in column 3"),
        ("mesh,image,mask_back\na.glb,a.png,m.png", 2, "mask_back, but no image"),
        ("mesh,image,at,seed\na.glb,a.png,120,45", 2, "needs quotes"),
        ('mesh,image,seed\na.glb,a.png,"1,000"', 2, "not a whole number"),
        ("mesh,image,output\na.glb,a.png,../a.glb", 2, "not inside"),
        ("mesh,image\na.glb,a\0.png", 2, "NUL"),
        ("mesh,image\n,a.png", 2, "names no mesh"),
    ],
)
def test_an_ambiguous_job_table_names_the_line_and_the_cause(tmp_path, text, line, cause):
    with pytest.raises(texbender.InputError, match=f"Line {line} of .*{re.escape(cause)}"):
        jobs(tmp_path, text)


def test_each_picture_has_its_own_point_and_box_and_unused_columns_are_named(tmp_path):
    notes = []
    text = 'mesh,image,at,image2,box2,seed,output,owner\na.glb,a.png,"120,45",b.png,1 2 30 40,7.0,sub/,me'
    (job,) = jobs(tmp_path, text, notes.append)
    assert [(p.at, p.box) for p in job.pictures] == [((120, 45), None), (None, (1, 2, 30, 40))]
    assert (job.own_options["seed"], job.name) == (7, "sub/a.glb") and "owner" in notes[0]


def test_only_a_tilde_alone_means_the_home_folder(tmp_path):
    (job,) = jobs(tmp_path, "mesh,image\n~old chair.glb,~/a.png")
    assert job.files == [tmp_path / "~old chair.glb", Path.home() / "a.png"]
    (tmp_path / "recipe.toml").write_text('[source]\nkind = "folder"\npath = "~old chairs"')
    assert read_recipe(tmp_path / "recipe.toml").source.path == tmp_path / "~old chairs"


def test_a_pasted_name_finds_its_file_and_an_exact_one_comes_first(tmp_path):
    names = ["my cafe\N{COMBINING ACUTE ACCENT}.glb", "shot\N{NO-BREAK SPACE}1.png", "shot 1.png"]
    for name in names:
        (tmp_path / name).touch()
    (job,) = jobs(tmp_path, f"mesh,image\nmy\xa0café.glb,{names[1]}")
    assert [file.name for file in job.files] == names[:2]


CELLS = st.text(st.sampled_from("ab ,;\t\"\n'é"), max_size=6).map(str.strip)


@given(
    st.lists(CELLS, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "File\n", "My file, v2\n\n", "sep=;\n"]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, notes, delimiter, quoting, title):
    rows = [{"file": f"{number}.glb", "notes": note} for number, note in enumerate(notes)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["File", "Notes"], *map(dict.values, rows)])
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(title + text.getvalue(), "utf-8-sig", newline="")
    assert load_table(path, ["file"]).rows == rows


@given(st.text(st.sampled_from('a.glb,;"\n\r\0 ~/'), max_size=30))
def test_any_text_gives_jobs_or_a_plain_error(tmp_path_factory, text):
    try:
        assert all(job.pictures for job in jobs(tmp_path_factory.mktemp("table"), f"mesh,image\n{text}"))
    except texbender.InputError as error:
        assert re.match(r"Line \d+ of", str(error))


@pytest.fixture
def labels(tmp_path):
    """The split and licence of each mesh in a folder, under a given metadata.csv."""
    (tmp_path / "props").mkdir()
    for name in ("chair.glb", "props/soy.glb"):
        (tmp_path / name).write_text(name)

    def read(text):
        (tmp_path / "metadata.csv").write_text(text)
        return {item.name: item.split + item.licence for item in folder_items(tmp_path) if item.split or item.licence}

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file,split\n{folder}/props/soy.glb,val",
        "File\nfile,split\nprops/soy.glb,validation",
        "File,\nFile Name,Split\n.\\Props\\SOY.glb,Valid\nprops/soy.glb,val",
        "sha256,split\n{digest},val",
        "sha256,file_identifier,split\n{digest},https://example.org/soy,val",
    ],
)
def test_a_row_finds_its_mesh_however_it_names_it(labels, tmp_path, text):
    digest = hashlib.sha256(b"props/soy.glb").hexdigest()
    assert labels(text.format(folder=tmp_path, digest=digest)) == {"props/soy.glb": "validation"}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("file,licence\nfree/chair.glb,CC0\nchair.glb,proprietary", 2, "free/chair.glb, which is no mesh"),
        ("file,split\nchair.glb,train\nsoy.glb,test", 3, "Write props/soy.glb"),
        ("file,split\n/old/disk/props/soy.glb,test", 2, "/old/disk/props/soy.glb, which is no mesh"),
        ("file,licence\nchair.glb,CC0\nChair.glb,proprietary", 3, "otherwise than line 2"),
        ("file,licence,license\nchair.glb,CC0,proprietary", 2, "another for license"),
        ("file,split,split\nchair.glb,train,test", 1, "split twice"),
        ("file,subset\nchair.glb,test", 1, "Name it split"),
        ("file,License type\nchair.glb,CC0", 1, "Name it licence"),
        ("file,split\nchair.glb,holdout", 2, "'holdout'"),
        ("file,split\n,test", 2, "names no mesh"),
        ("File\nname,split\nchair.glb,test", 2, "line 1 gives no name"),
    ],
)
def test_a_row_is_never_matched_to_another_mesh_or_passed_over(labels, text, line, cause):
    with pytest.raises(texbender.InputError, match=f"Line {line} of .*{re.escape(cause)}"):
        labels(text)


def test_pictures_follow_the_same_rules(tmp_path):
    for name in ("a.png", "b.png", "__MACOSX/b.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "metadata.csv").write_text('file_name,split,text\na.png,val,"A cat,\nasleep"\n./B.png,validation,')
    for split in ("validation", "val"):
        assert [(p.path.name, p.caption) for p in list_photographs(tmp_path, split)] == [
            ("a.png", "A cat,\nasleep"),
            ("b.png", ""),
        ]
    (tmp_path / "metadata.csv").write_text("file,split\nphotos/a.png,test")
    with pytest.raises(texbender.InputError, match=r"Line 2 .* no picture"):
        list_photographs(tmp_path, "train")


def test_objaverse_ids_keep_their_capitals():
    old = "7w7pAfrCfjovwykkEeRFLGw5SXS"
    hexadecimal = "8476c4170df24cf5bbe6967222d1a42d"
    assert _uid(f"https://sketchfab.com/3d-models/a-chair-{old}?ref=1", [old]) == old
    assert _uid(hexadecimal.upper(), [hexadecimal]) == hexadecimal
