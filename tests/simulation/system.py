"""The parts put together, what tests ask of them, and the rules that no hook may ever break."""

from unittest import mock

from rayshift_hooks.conventions import GENERATION, HEAD, JOB, SERVICE, TEMPLATE, deployment_name, label_of, name_of
from rayshift_hooks.generation import agents
from rayshift_hooks.model.state import KEY, State
from tests.simulation.api import ApiServer
from tests.simulation.autoscaler import Autoscaler
from tests.simulation.balancer import Balancer
from tests.simulation.calls import Fault, InlinePool, Wire
from tests.simulation.chart import RELEASE
from tests.simulation.controllers import Controllers, endpoints
from tests.simulation.gateway import Gateway
from tests.simulation.helm import Helm
from tests.simulation.jobs import Jobs
from tests.simulation.ray import Ray
from tests.simulation.scheduler import Scheduler


class Simulation:
    """A context manager. Nothing moves except inside a Helm action, `run_for`, `run_until` or `settle`.

    Outside its context, and with no program running, it can be deep-copied.
    """

    def __init__(self):
        self.scheduler = Scheduler(self._tick)
        self.api = ApiServer(self.scheduler)
        self.ray = Ray(self.api, self.scheduler)
        self.gateway = Gateway(self.api, self.ray, self.scheduler)
        self.balancer = Balancer(self.api, self.ray, self.scheduler)
        self.wire = Wire(self.scheduler)
        self.controllers = Controllers(self.api, self.ray, self.scheduler)
        self.autoscaler = Autoscaler(self.api, self.ray, self.controllers, self.scheduler)
        self.jobs = Jobs(self.api, self.scheduler, self.wire, self.ray)
        self.helm = Helm(self.api, self.scheduler, self.jobs)
        self.run_until = self.scheduler.run_until
        self.wire.interceptors.append(self._guard_traffic)
        self.wire.interceptors.append(self.gateway.guard)

    def __enter__(self):
        self._inline = mock.patch.object(agents, "ThreadPoolExecutor", InlinePool)
        self._inline.start()
        return self

    def __exit__(self, *error):
        self.scheduler.close()
        self._inline.stop()
        del self._inline
        if self.scheduler.errors:
            raise self.scheduler.errors[0]

    def inject(self, effect, **when):
        """See `Fault`. The effect runs in the calling program, so it may also `stall` it or change the cluster."""
        fault = Fault(effect, **when)
        self.wire.interceptors.append(fault)
        return fault

    def heal(self):
        self.wire.interceptors = [each for each in self.wire.interceptors if not isinstance(each, Fault)]

    def stall(self, seconds):
        return lambda: self.scheduler.sleep(seconds)

    def run_for(self, seconds):
        end = self.scheduler.now + seconds
        self.run_until(lambda: self.scheduler.now >= end, seconds + 1)

    def settle(self):
        """Until every Job has ended, except one that watches a hold, and deleted pods have gone."""
        self.run_until(lambda: all("status" in job for job in self.api.all("Job", f"{JOB},{JOB}!=hold")))
        self.run_for(1.5)

    @property
    def state(self):
        item = self.api.get("ConfigMap", f"{RELEASE}-state")
        return State.loads(item["data"][KEY]) if item else State()

    @property
    def live(self):
        return self.state.live.name

    @property
    def roles(self):
        return {name: each.role for name, each in self.state.generations.items()}

    @property
    def generations(self):
        """Those of which any object is left."""
        return {
            label_of(item, GENERATION) for kind in list(self.api.objects) for item in self.api.all(kind, GENERATION)
        }

    @property
    def templates(self):
        return [name_of(item) for kind in ("Deployment", "ConfigMap") for item in self.api.all(kind, TEMPLATE)]

    def selected(self, role="serve"):
        return self.api.get("Service", f"{RELEASE}-{role}")["spec"].get("selector", {}).get(GENERATION)

    def pods(self, name):
        return self.api.all("Pod", f"{GENERATION}={name}")

    def serving(self):
        """The images of the pods that get requests."""
        return {pod["spec"]["containers"][0]["image"] for pod in endpoints(self.api)}

    def replicas_serving(self):
        """On GPUs, in the generations that get requests."""
        return sum(
            len(self.ray.serve.replicas(name)) for name in {label_of(pod, GENERATION) for pod in endpoints(self.api)}
        )

    def model(self):
        """The deployment's entry in the config that the selected generation runs."""
        return self.ray.nodes.head(self.selected()).config["applications"][0]["deployments"][0]

    def _tick(self):
        self.controllers.reconcile()
        self.autoscaler.reconcile()
        self.jobs.reconcile()
        self.gateway.reconcile()
        self.balancer.reconcile()

    def _guard_traffic(self, call, after):
        if not after or not call.writes or call.kind not in ("Service", "Deployment"):
            return
        for service in self.api.all("Service", f"{SERVICE} in (serve,head)"):
            name = service["spec"].get("selector", {}).get(GENERATION)
            if name and call.kind == "Service" and call.name == name_of(service):
                assert name in self.ray.proven, f"{call} selects {name}, which has never served"
                assert name in self.generations, f"{call} selects {name}, which is gone"
            if name and call.verb == "delete" and call.command != "uninstall":
                assert call.name != deployment_name(name, HEAD), f"{call} while {name_of(service)} selects it"
