// Chooses which groups stand out in a chart, and gives each the same colour in every chart.

const COLOURS = 8;
// Among more groups than there are colours, so many stand out until the reader picks others.
const FIRST_OF_MANY = 3;

const numbers = new Map();

/** A map from track to colour. A group borrows another colour only where its own is taken. */
export function coloursOf(tracks, picked) {
  const isFew = tracks.length <= COLOURS;
  let chosen = tracks.filter((track) => picked.has(track.group));
  if (!chosen.length) chosen = isFew ? tracks : tracks.slice(0, FIRST_OF_MANY);
  const given = new Map();
  for (const track of chosen) {
    const own = track.group ? numbers.get(track.group) : 0;
    if (own !== undefined && ![...given.values()].includes(own)) given.set(track, own);
  }
  for (const track of chosen.filter((each) => !given.has(each))) {
    given.set(track, rarest([...given.values()], [...numbers.values()]));
    if (!numbers.has(track.group)) numbers.set(track.group, given.get(track));
  }
  return new Map(chosen.map((track) => [track, `series-${given.get(track)}`]));
}

function rarest(inChart, onPage) {
  const uses = (list, number) => list.filter((each) => each === number).length;
  const byUse = (a, b) => uses(inChart, a) - uses(inChart, b) || uses(onPage, a) - uses(onPage, b);
  return [...Array(COLOURS).keys()].sort(byUse)[0];
}
