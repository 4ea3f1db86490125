/*
 * Imports the nuclei that nuseg found into a QuPath project.
 *
 * Open this file from the folder of results in QuPath's script editor, and choose
 * Run > Run for project. It was checked against QuPath's source code, but it has not been run.
 */
import qupath.lib.common.GeneralTools
import qupath.lib.io.PathIO

// Set if the script runs from its file. If you pasted it, put the folder here: new File('C:/nuclei')
def results = new File(binding.getVariable('qupath.script.file') as String).parentFile

// The cells of a CSV file, whose quoted cells may hold commas, quotes and line breaks.
def cell = ~/("(?:[^"]++|"")*+"|[^,\r\n]*+)(,|\r?\n)/
def table = [[]]
def summary = new File(results, 'summary.csv').getText('UTF-8').replace('\uFEFF', '')
cell.matcher(summary).each { all, text, end ->
    def plain = text.startsWith('"') ? text.substring(1, text.length() - 1).replace('""', '"') : text
    // nuseg puts an apostrophe before text that a spreadsheet would take for a formula.
    table.last() << plain.replaceFirst(/^'(?='*\s*[=+\-@])/, '')
    if (end != ',') table << []
}
def rows = table.tail().findAll().collect { [table.head(), it].transpose().collectEntries() }

// The slides may have moved, or have been predicted on another computer, so paths are compared
// from their ends: the file's name and its case must agree, and the longest agreement wins.
def image = GeneralTools.toPath(getCurrentServer().getURIs().first()).toString()
def backwards = { String path -> path.replace('\\', '/').tokenize('/').reverse() }
def agreement = { row -> [backwards(row.input), backwards(image)].transpose().takeWhile { it[0] == it[1] }.size() }
def fitting = rows.findAll { agreement(it) >= backwards(it.image).size() }
def best = fitting.findAll { agreement(it) == fitting.collect(agreement).max() }
if (best.size() != 1 || best[0].status != 'done') {
    println "Skipped ${image}: summary.csv has no single finished row for it."
    return
}
def size = [getCurrentServer().getWidth(), getCurrentServer().getHeight()]
if (size != [best[0].width_px as int, best[0].height_px as int]) {
    println "Skipped ${image}: its size is not the one in summary.csv, so the outlines would not fit."
    return
}
if (getDetectionObjects().any { it.getMeasurementList().containsKey('nucleus') }) {
    println "Skipped ${image}: it has nuclei from nuseg already. Delete them to import again."
    return
}
def nuclei = PathIO.readObjects(new File(results, 'outlines/' + best[0].image + '.geojson'))
addObjects(nuclei)
println "Imported ${nuclei.size()} nuclei into ${image}."
