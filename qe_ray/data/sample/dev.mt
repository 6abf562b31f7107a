Das Siegel lag auf einem Felsen in der Sonne .
Der Markt findet jeden Samstag statt .
Retten Sie Ihre Arbeit alle zehn Minuten .
Die alte Mühle steht zum Verkauf .
Wir kauften Brot und Käse für die Reise .
Die Tonhöhe war zu nass für das Streichholz .
Ihr Vater reparieren alte Uhren .
Das Flugzeug landete mittags in Zürich .
Er zahlte eine feine von fünfzehn Euro .
Die Küche ist im Erdgeschoss .
Der Anhänger im Server rennt den ganzen Tag .
Ich lese eine aufgeregte Buch .
Die Burg steht auf einem Hügel über der Stadt .
Scheck das Öl vor jeder Fahrt .
Der Lehrer erklärte die Regel noch einmal .
Sie vermisste ihren Flug nach Rom .
Der Wind kommt aus Osten .
Das neue Gesetz schützt kleine Geschäfte .
Der Nagel an seinem Daumen drehte blau .
Die Schuppen zeigen zwei Kilo zu viel .
Sie wohnen in einem Haus am See .
Die Feile ist zu groß für eine E-Mail .
Wir bewegten 2009 nach Leipzig .
Der Schnee schmolz im April .
Die Pupillen saßen ihre Untersuchungen in der Turnhalle .
Der Kellner brachte der Rechnung .
Mein Onkel hat zwei Pferde und einen Esel .
Halten Sie den Schlüssel drei Sekunden lang .
Die Fabrik wurde 1994 geschlossen .
Die aktuellen Kosten waren viel hoch .
Der Weg führt durch einen Wald .
Unsere Nachbarn sind im Urlaub .
