import httpx
from daemons import Site
from traffic import values
from webbench import AWKWARD_STREAM


def test_a_real_alerts_link_leads_to_its_event_and_the_name_stays_text(kafka, name, tmp_path):
    with Site(kafka, name, tmp_path) as site:
        site.send(AWKWARD_STREAM, values(AWKWARD_STREAM, 46))
        daemon = site.start()
        daemon.wait_for("periods_total", 46)
        alerts, records = site.alerts(AWKWARD_STREAM), site.read(site.alerts_topic)
        link = httpx.URL(dict(records[0].headers)["ce_url"].decode())
        assert httpx.get(link).status_code == 200
        path, stream = f"/api/streams/-/events/{link.params['event']}", link.params["stream"]
        event = daemon.get(path, params={"name": stream}).json()
        assert alerts[0].items() <= event.items()
        assert stream == AWKWARD_STREAM
        daemon.wait(lambda: daemon.metric("stream_segment", stream=AWKWARD_STREAM) == 2)
