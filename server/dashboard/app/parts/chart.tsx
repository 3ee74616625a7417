// Charts of traffic, with operators' changes marked, and the chart of an adaptive cap.
import type { JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { AuditRecord, BulkheadDetail, Page, PolicyInfo } from '../../../admin/schemas.js';
import { deedOf } from '../../../describe/audit.js';
import { DAY_MS } from '../../../describe/duration.js';
import { count, joinPresent, number, rate, shorten } from '../../../describe/format.js';
import { countersShown, TRAFFIC_COUNTERS, type TrafficCounter, totalOf } from '../../../describe/history.js';
import type { Kind } from '../../../describe/status.js';
import type { Row } from '../data/catalog.js';
import { useFleet, useResource, useWatch } from '../data/hooks.js';
import { type Point, ratesOf } from '../data/rates.js';
import { clockTime, timeOfDay } from '../time.js';
import { Pending } from './basics.js';

const MINUTE_MS = 60_000;
const TICKS_MS = [0.25, 0.5, 1, 2, 5, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE_MS);
/** Steps that a label can give exactly. One of 0.25 would be labelled 0.3. */
const RATE_STEPS = Array.from({ length: 11 }, (_, n) => [1, 2, 5].map((step) => (step * 10 ** n) / 10)).flat();
/** Where the lines are drawn, in pixels from the edges of the chart. */
const INSET = { top: 8, right: 22, bottom: 22, left: 40 };
const CHANGES_MARKED = 100;
const CHANGES_IN_A_TOOLTIP = 5;
/** Changes that are closer than one such part of a chart's width share a mark. */
const MARK_PLACES = 120;

/** `restMs` is the least time between two reads. */
const VIEWS = {
  card: { spanMs: 5 * MINUTE_MS, restMs: 0, unit: 'calls/s' },
  recent: { spanMs: 15 * MINUTE_MS, restMs: 0, unit: 'calls/s' },
  day: { spanMs: DAY_MS, restMs: 10_000, unit: 'calls in 24 hours, drawn as calls/s' },
};

const CAP_SERIES: TrafficCounter[] = [
  { label: 'Cap', counter: 'limit' },
  { label: 'Held', counter: 'active' },
];

/** The names of colours in the style sheet. Any other line is `passed`. */
const COLOURS: Record<string, string> = {
  failures: 'failed',
  leasesLost: 'failed',
  refused: 'refused',
  shadowRefused: 'shadow',
  limit: 'shadow',
};

const colourOf = (counter: string): string => COLOURS[counter] ?? 'passed';

const occurs = (points: Point[], counter: string): boolean => points.some(({ values }) => values[counter]);

/** Read at each draw, so that a chart follows the theme. */
const colour =
  (name: string, alpha = '') =>
  (): string =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim().concat(alpha);

function optionsFor(
  series: TrafficCounter[],
  spanMs: number,
  onCursor: (index: number | undefined) => void,
): Omit<uPlot.Options, 'width' | 'height'> {
  const axis: uPlot.Axis = {
    stroke: colour('muted'),
    font: '11px Inter, system-ui, sans-serif',
    ticks: { show: false },
  };
  const tick = (at: number): string => (spanMs > 5 * MINUTE_MS ? timeOfDay(at).slice(0, 5) : timeOfDay(at));
  return {
    ms: 1,
    padding: [INSET.top, INSET.right, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { range: (_, _first, last) => [last - spanMs, last] },
      y: { range: (_, _min, max) => [0, Math.max(1, max * 1.15)] },
    },
    axes: [
      {
        ...axis,
        size: INSET.bottom,
        space: 90,
        incrs: TICKS_MS,
        grid: { show: false },
        values: (_, at) => at.map(tick),
      },
      {
        ...axis,
        size: INSET.left,
        space: 26,
        grid: { stroke: colour('line'), width: 1 },
        incrs: RATE_STEPS,
        values: (_, at) => at.map(rate),
      },
    ],
    series: [
      {},
      ...series.map(({ counter }) => ({
        stroke: colour(colourOf(counter)),
        // A cap is dashed and unfilled, so that it still shows when another line lies on it.
        ...(counter === 'limit' ? { width: 3, dash: [8, 6] } : { width: 1.5, fill: colour(colourOf(counter), '14') }),
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onCursor(cursor.idx ?? undefined)] },
  };
}

interface PlotProps {
  series: TrafficCounter[];
  points: Point[];
  /** How much time is shown, up to the last point. */
  spanMs: number;
  /** What the legend gives, and its unit, while no point is under the pointer. */
  figureOf(counter: string): string;
  unit: string;
  /** Of the points. */
  pointUnit: string;
  changes?: AuditRecord[];
}

function changeText(record: AuditRecord): string {
  const { at, actor, name, subject, reason } = record;
  const deed = `${clockTime(at)} ${actor} ${deedOf(record).verb} ${shorten(subject ?? name, 40)}`;
  return joinPresent([deed, reason && shorten(reason, 80)], ': ');
}

/** A line at each operator's change. One that came after the last point is at the right edge. */
function ChangeMarks({ changes, end, spanMs }: { changes: AuditRecord[]; end: number; spanMs: number }): JSX.Element {
  const byPlace = new Map<number, AuditRecord[]>();
  const partOf = ({ at }: AuditRecord): number => Math.min(1, 1 - (end - at) / spanMs);
  for (const change of changes) {
    const place = Math.floor(MARK_PLACES * partOf(change));
    if (place >= 0) byPlace.set(place, [...(byPlace.get(place) ?? []), change]);
  }
  const { top, right, bottom, left } = INSET;
  return (
    <div class="marks" style={{ inset: `${top}px ${right}px ${bottom}px ${left}px` }}>
      {[...byPlace].map(([place, group]) => {
        const hidden = group.length - CHANGES_IN_A_TOOLTIP;
        const lines = group.slice(0, CHANGES_IN_A_TOOLTIP).map(changeText);
        const text = joinPresent([...lines, hidden > 0 && `and ${count(hidden, 'earlier change')}`], '\n');
        const style = { left: `${100 * partOf(group[0] as AuditRecord)}%` };
        return <span key={place} role="img" aria-label={text} title={text} style={style} />;
      })}
    </div>
  );
}

function Plot({ series, points, spanMs, figureOf, unit, pointUnit, changes = [] }: PlotProps): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [pointed, setPointed] = useState<number>();

  useEffect(() => {
    const element = frame.current as HTMLDivElement;
    const size = (): { width: number; height: number } => ({
      width: element.clientWidth,
      height: element.clientHeight,
    });
    const created = new uPlot({ ...optionsFor(series, spanMs, setPointed), ...size() }, undefined, element);
    const observer = new ResizeObserver(() => created.setSize(size()));
    observer.observe(element);
    setPlot(created);
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [series.map(({ counter }) => counter).join()]);

  useEffect(() => {
    const columns = series.map(({ counter }, index) => {
      // A line of zeros for failures or refusals would colour the axis, as though there were some.
      const isDrawn = (place: number): boolean =>
        index === 0 || occurs(points.slice(Math.max(0, place - 1), place + 2), counter);
      return points.map(({ values }, place) => (isDrawn(place) ? (values[counter] ?? 0) : null));
    });
    if (points.length > 0 && plot?.series.length === series.length + 1)
      plot.setData([points.map(({ at }) => at), ...columns]);
  }, [plot, points]);

  const shown = pointed === undefined ? undefined : points[pointed];
  const end = points.at(-1)?.at ?? 0;
  return (
    <figure class="chart">
      <figcaption>
        {series.map(({ label, counter }) => (
          <span key={counter} class={`key ${colourOf(counter)}`}>
            {label} <b>{shown ? rate(shown.values[counter] ?? 0) : figureOf(counter)}</b>
          </span>
        ))}
        {changes.some(({ at }) => end - at <= spanMs) && (
          <span class="key change">
            {changes.length < CHANGES_MARKED ? 'Change' : `Last ${CHANGES_MARKED} changes`}
          </span>
        )}
        <span class="muted unit">{shown ? `${pointUnit} at ${clockTime(shown.at)}` : unit}</span>
      </figcaption>
      <div class="plot-frame">
        <div ref={frame} class="plot" aria-hidden="true" />
        <ChangeMarks changes={changes} end={end} spanMs={spanMs} />
      </div>
    </figure>
  );
}

/** A policy's calls a second, from what Redis keeps. */
export function TrafficChart({
  kind,
  name,
  view,
}: {
  kind: Kind;
  name: string;
  view: keyof typeof VIEWS;
}): JSX.Element {
  const { spanMs, restMs, unit } = VIEWS[view];
  useWatch(kind, name);
  const rates = useFleet().catalogs[kind].find(name)?.rates;
  // A name sorts first among those that start with it, and a list leaves out the history and the permits.
  const { data, error } = useResource<Page<PolicyInfo>>(
    `${kind}s`,
    { prefix: name, limit: 1, trafficMs: spanMs },
    restMs,
  );
  const audit = useResource<Page<AuditRecord>>('audit', { kind, name, limit: CHANGES_MARKED }, restMs);
  const traffic = data?.items.find((item) => item.name === name)?.traffic;
  const points = useMemo(() => (traffic ? ratesOf(traffic) : []), [traffic]);
  if (!traffic) return <Pending error={error} />;

  const figureOf = (counter: string): string =>
    view === 'day'
      ? number(totalOf(traffic.steps, counter))
      : rate(rates?.rate(counter) ?? points.at(-1)?.values[counter] ?? 0);
  const changes = audit.data?.items.filter(({ outcome }) => outcome !== 'failed') ?? [];
  const series = countersShown(kind, traffic);
  return <Plot {...{ series, points, spanMs, figureOf, unit, changes }} pointUnit="calls/s" />;
}

/** An adaptive cap, and how much of it was used. Redis keeps no past caps, so it starts when it comes on screen. */
export function CapChart({ info: { now, limit, active } }: { info: BulkheadDetail }): JSX.Element {
  const { spanMs } = VIEWS.card;
  const [points, setPoints] = useState<Point[]>([]);
  const values: Point['values'] = { limit: limit ?? 0, active };
  useEffect(() => {
    setPoints((earlier) => [...earlier.filter(({ at }) => at < now && now - at <= spanMs), { at: now, values }]);
  }, [now]);
  const figureOf = (counter: string): string => rate(values[counter]);
  return <Plot {...{ points, spanMs, figureOf }} series={CAP_SERIES} unit="permits" pointUnit="permits" />;
}

const SPARK = { width: 96, height: 22 };

/** The last minute of a chart, small enough for a table. */
export function Sparkline({ row: { kind, info, lastMinute } }: { row: Row }): JSX.Element {
  useWatch(kind, info.name);
  const { width, height } = SPARK;
  const points = lastMinute ? ratesOf(lastMinute) : [];
  const counters = TRAFFIC_COUNTERS[kind].map(({ counter }) => counter).filter((counter) => occurs(points, counter));
  const top = 1.1 * Math.max(1, ...points.flatMap(({ values }) => Object.values(values)));
  const lineOf = (counter: string): string =>
    points
      .map(
        ({ values }, index) =>
          `${(width * index) / (points.length - 1)},${(height - 1) * (1 - (values[counter] ?? 0) / top)}`,
      )
      .join(' ');
  return (
    <svg class="spark" width={width} height={height} aria-hidden="true">
      {counters.map((counter) => (
        <polyline key={counter} class={colourOf(counter)} points={lineOf(counter)} />
      ))}
    </svg>
  );
}
