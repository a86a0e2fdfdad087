"""Eight queries and the sentences that their passages are made of. A language model wrote them for this suite."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

PASSAGES = 8
"""For each query."""


class Topic(NamedTuple):
    query: str
    answer: str
    related: tuple[str, ...]


TOPICS = (
    Topic(
        "Why does bread dough rise?",
        "Bread dough rises because yeast ferments sugar and gives off carbon dioxide, which the gluten traps.",
        (
            "A hot oven and a little steam give the loaf a dark, crackling crust.",
            "Rye flour makes a sticky mixture that is easier to stir than to knead.",
            "Many bakers start work at three in the morning so that the shelves are full by seven.",
            "Salt should be weighed, since a spoon holds more fine grains than coarse ones.",
            "Stale slices can be soaked in milk and egg, then fried in butter.",
            "A linen cloth dusted with flour keeps baguettes apart before they are baked.",
        ),
    ),
    Topic(
        "What causes the ocean tides?",
        "Ocean tides are caused by the gravity of the Moon and, to a lesser degree, of the Sun.",
        (
            "Harbour pilots study their charts before they bring a deep ship over the bar.",
            "Crabs, limpets and anemones shelter in the pools along a rocky shore.",
            "Mud flats feed thousands of wading birds on their long journey south.",
            "Winter storms can strip a beach of its sand in a single night.",
            "The causeway to the island lies under water for several hours every day.",
            "Sea water holds about thirty-five grams of salt in each litre.",
        ),
    ),
    Topic(
        "How do honey bees tell each other where flowers are?",
        "Honey bees tell each other where flowers are with a waggle dance that shows direction and distance.",
        (
            "A healthy queen lays more than a thousand eggs a day in early summer.",
            "The keeper puffs cool smoke into the hive before lifting out a frame.",
            "Wax is secreted in small flakes and chewed into six-sided cells.",
            "In winter the colony huddles in a ball and shivers to stay warm.",
            "Heather honey is so thick that it has to be pressed from the comb.",
            "Drones have no sting and are driven out when autumn comes.",
        ),
    ),
    Topic(
        "When was the printing press invented in Europe?",
        "Johannes Gutenberg invented the European printing press in Mainz around the year 1440.",
        (
            "A scribe could spend a whole year copying one large book by hand.",
            "Type was cast from lead, tin and antimony, and sorted into shallow wooden cases.",
            "Paper made from linen rags was far cheaper than calfskin.",
            "Compositors learned to read their lines backwards and upside down.",
            "Binders sewed the folded sheets onto cords and covered the boards with leather.",
            "Cheap pamphlets carried quarrels about religion from one town to the next.",
        ),
    ),
    Topic(
        "How do I repair a flat bicycle tyre?",
        "To repair a flat bicycle tyre, take out the inner tube, find the hole and glue a patch over it.",
        (
            "A chain lasts much longer if it is wiped clean and oiled after rain.",
            "The saddle is at the right height when the knee stays slightly bent.",
            "Steel frames are heavier than carbon ones, but any welder can mend them.",
            "Riders in a race save their strength by following closely behind one another.",
            "Disc brakes work better than rim brakes on a wet mountain road.",
            "Many cities now separate cyclists from lorries with a raised kerb.",
        ),
    ),
    Topic(
        "What makes a volcano erupt?",
        "A volcano erupts when gas in rising magma builds up enough pressure to break through the crust.",
        (
            "Farmers prize the dark soil on the slopes for grapes and tomatoes.",
            "Pumice is so full of holes that it floats for months.",
            "Iceland heats most of its houses with water from deep wells.",
            "Airlines cancel flights when fine ash drifts across their routes.",
            "Basalt sometimes cracks into tall, regular columns as it cools.",
            "Early hunters chipped obsidian into blades and traded them over great distances.",
        ),
    ),
    Topic(
        "How does a database index speed up queries?",
        "A database index speeds up queries by keeping keys sorted, so that rows are found without a full scan.",
        (
            "A transaction either happens completely or leaves no trace at all.",
            "Backups are worth little until somebody has tried to restore one.",
            "The log is written to disk before the pages themselves are changed.",
            "Replicas in another region may lag a few seconds behind the primary server.",
            "A foreign key stops an order from naming a customer who does not exist.",
            "Renaming a column can break programs that nobody remembers writing.",
        ),
    ),
    Topic(
        "How many strings does a violin have?",
        "A violin has four strings, which are tuned in fifths to G, D, A and E.",
        (
            "The bow is strung with horsehair and rubbed with rosin before playing.",
            "Makers carve the top from spruce and the back from maple.",
            "An orchestra takes its pitch from the oboe just before the conductor walks on.",
            "Children often begin their lessons on an instrument of quarter size.",
            "The old workshops of Cremona guarded their recipes for varnish.",
            "Slow scales, practised every morning, train both the ear and the left hand.",
        ),
    ),
)


def draw_passage(rng: np.random.Generator, query: int, rank: int, length: int) -> str:
    """1 to `length // 12` sentences. Even ranks are on the query's topic, and only rank 0 opens with the answer."""
    topic = TOPICS[query if rank % 2 == 0 else (query + rng.integers(1, len(TOPICS))) % len(TOPICS)]
    count = rng.integers(1, max(1, length // 12) + 1)
    sentences = [topic.answer] if rank == 0 else []
    while len(sentences) < count:
        sentences += map(str, rng.permutation(topic.related))
    return " ".join(sentences[:count])
