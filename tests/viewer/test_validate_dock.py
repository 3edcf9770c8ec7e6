"""The Validate dock, in a real window."""

from lab_cohorts import MODEL, lab_rows, swapped
from qtpy.QtCore import Qt
from slides import dermis, write_tiff

from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.model.validations import read_validations
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.viewer.docks import PLUGIN

PATIENCE_MS = 300_000
LEFT = Qt.MouseButton.LeftButton


def test_recorded_terms_validate_a_model_and_a_discordant_case_opens(qtbot, window, tmp_path, choose, monkeypatch):
    viewer, analyze = window
    analyze.client.shut_down()
    analyze.settings.add_model(MODEL)
    analyze.settings.choose_task("large")
    qtbot.wait(50)
    size = analyze.window().size()
    dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Validate")[1]
    qtbot.wait(50)
    assert analyze.window().size() == size
    assert "not validated" in dock.standing.toPlainText()
    qtbot.mouseClick(dock.validate_button, LEFT)
    assert "No slide has a recorded term" in dock.message.text()

    rows = lab_rows(tmp_path, 120)
    for slide, _, term, _ in [*swapped(rows[:1]), *rows[1:]]:
        save_review(tmp_path / slide, Review(term))
    dock.one_each.setChecked(True)
    qtbot.mouseClick(dock.validate_button, LEFT)
    qtbot.waitUntil(lambda: not dock.is_running, timeout=PATIENCE_MS)
    assert "passed on 120 patients" in dock.log.toPlainText()
    assert f"is validated for slides from {current_lab()}" in dock.standing.toPlainText()
    assert dock.cases.count() == 1
    assert dock.cases.item(0).text().startswith(rows[0][0])
    choose(tmp_path / "shared.json")
    qtbot.mouseClick(dock.share_button, LEFT)
    assert [each.answer for each in read_validations(tmp_path / "shared.json")] == ["passed"]

    slide = write_tiff(tmp_path / "a.tiff", dermis(300, 300))
    (dock.report_folder / "cases.csv").write_text(f"slide,truth,term,status,confidence,path\na,b,c,review,1,{slide}")
    dock.show_answer(dock.report_folder)
    monkeypatch.setattr(analyze, "analyze", lambda: None)
    qtbot.mouseClick(dock.cases.viewport(), LEFT, pos=dock.cases.visualItemRect(dock.cases.item(0)).center())
    assert analyze.stage.subject.path == slide
