"""Features that a model computes from columns, once for all its trees. A file for each kind."""

from pilz.model.derived.arithmetic import Arithmetic
from pilz.model.derived.calendar import Calendar, Elapsed
from pilz.model.derived.lookup import Lookup

Derived = Arithmetic | Calendar | Elapsed | Lookup
